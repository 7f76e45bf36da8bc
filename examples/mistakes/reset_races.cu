// Each round resets its signal after the wait. A faster rank's next signal may have come by then.
#include "job.h"

constexpr int kRounds = 3;

__global__ void passOn(ncclDevComm comm, Ints inbox) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  for (int round = 0; round < kRounds; round++) {
    const int word = payload(world.rank, round, 0);
    // reported: misuse
    gin.putValue(world, next(world), inbox + round, word, ncclGin_StrongSignalInc{0});
    gin.waitSignal(ncclCoopThread(), 0, 1);
    expect(inbox.localPtr()[round], payload(previous(world), round, 0));
    // reported: misuse
    gin.resetSignal(0);
#ifdef FIXED
    ncclGinBarrier(ncclCoopThread(), gin, ncclTeamTagWorld(), 0);
#endif
  }
}

int main() {
  Job job;
  const Ints inbox = job.window(kRounds);
  job.needs.ginSignalCount = job.needs.worldGinBarrierCount = 1;
  passOn<<<1, 1>>>(job.connect(), inbox);
  return job.finish();
}
