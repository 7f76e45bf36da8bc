// One lane waits for a credit before each round's put, while the rest of its warp already polls.
// Nobody gives a credit for the first round.
#include "job.h"

constexpr int kRounds = 4;

__global__ void exchange(ncclDevComm comm, Ints inbox) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const volatile int* const in = inbox.localPtr();
  for (int round = 0; round < kRounds; round++) {
    if (threadIdx.x == 0) {
#ifdef FIXED
      gin.waitSignal(ncclCoopThread(), 0, round);
#else
      // reported: deadlock
      gin.waitSignal(ncclCoopThread(), 0, round + 1);
#endif
      gin.putValue(world, next(world), inbox, payload(world.rank, round, 0));
    }
    while (*in != payload(previous(world), round, 0)) continue;
    gin.signal(world, previous(world), ncclGin_WeakSignalInc{0}, ncclCoopCta());
  }
  gin.waitSignal(ncclCoopCta(), 0, kRounds);
}

int main() {
  Job job;
  const Ints inbox = job.window(1);
  job.needs.ginSignalCount = 1;
  exchange<<<1, 32>>>(job.connect(), inbox);
  return job.finish();
}
