// The kernel waits for a counter that its put does not name.
#include "job.h"

constexpr int kWords = 64;

__global__ void exchange(ncclDevComm comm, Ints outbox, Ints inbox) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int i = threadIdx.x;
  const ncclGin_WeakSignalInc arrived{0};
#ifdef FIXED
  const ncclGin_WeakCounterInc sent{0};
#else
  const ncclGin_None sent{};
#endif
  outbox.localPtr()[i] = payload(world.rank, 0, i);
  gin.put(world, next(world), inbox, outbox, kWords, arrived, sent, ncclCoopCta());
  // reported: deadlock
  gin.waitCounter(ncclCoopCta(), 0, 1);
  outbox.localPtr()[i] = 0;
  gin.waitSignal(ncclCoopCta(), 0, 1);
  expect(inbox.localPtr()[i], payload(previous(world), 0, i));
}

int main() {
  Job job;
  const Ints outbox = job.window(kWords), inbox = job.window(kWords);
  job.needs.ginSignalCount = job.needs.ginCounterCount = 1;
  exchange<<<1, kWords>>>(job.connect(), outbox, inbox);
  return job.finish();
}
