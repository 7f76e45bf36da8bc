// A kernel is launched once for each step, and waits for its signal to be 1. From the second launch
// on, it is that already.
#include "job.h"

constexpr int kSteps = 3, kWords = 64;

__global__ void advance(ncclDevComm comm, Ints outbox, Ints inbox, int step) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int i = threadIdx.x;
  const Ints slot = inbox + step * kWords;
  outbox.localPtr()[i] = payload(world.rank, step, i);
  __syncthreads();
  // reported: read_too_early
  if (i == 0) gin.put(world, next(world), slot, outbox, kWords, ncclGin_StrongSignalInc{0});
#ifdef FIXED
  gin.waitSignal(ncclCoopCta(), 0, step + 1);
#else
  gin.waitSignal(ncclCoopCta(), 0, 1);
#endif
  // reported: read_too_early
  expect(slot.localPtr()[i], payload(previous(world), step, i));
  gin.flush(ncclCoopCta());
}

int main() {
  Job job;
  const Ints outbox = job.window(kWords), inbox = job.window(kSteps * kWords);
  job.needs.ginSignalCount = 1;
  const ncclDevComm comm = job.connect();
  for (int step = 0; step < kSteps; step++) advance<<<1, kWords>>>(comm, outbox, inbox, step);
  return job.finish();
}
