// A message goes in two puts, and only the second has a signal. A weak one covers no other put.
#include "job.h"

constexpr int kHalf = 128;

__global__ void exchange(ncclDevComm comm, Ints outbox, Ints inbox) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int i = threadIdx.x;
  outbox.localPtr()[i] = payload(world.rank, 0, i);
  __syncthreads();

  if (i == 0) {
#ifdef FIXED
    const ncclGin_StrongSignalInc arrived{0};
#else
    const ncclGin_WeakSignalInc arrived{0};
#endif
    // reported: read_too_early
    gin.put(world, next(world), inbox, outbox, kHalf);
    gin.put(world, next(world), inbox + kHalf, outbox + kHalf, kHalf, arrived);
  }
  gin.waitSignal(ncclCoopCta(), 0, 1);
  // reported: read_too_early
  expect(inbox.localPtr()[i], payload(previous(world), 0, i));
  gin.flush(ncclCoopCta());
}

int main() {
  Job job;
  const Ints outbox = job.window(2 * kHalf), inbox = job.window(2 * kHalf);
  job.needs.ginSignalCount = 1;
  exchange<<<1, 2 * kHalf>>>(job.connect(), outbox, inbox);
  return job.finish();
}
