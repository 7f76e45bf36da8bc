// Each block sends on a context of its own, but flushes context 0 before it clears its buffer.
#include "job.h"

constexpr int kBlocks = 2, kSlice = 64;

__global__ void sendAndClear(ncclDevComm comm, Ints sums, Ints inbox) {
  const ncclGin gin(comm, blockIdx.x % comm.ginContextCount);
  const ncclTeam world = ncclTeamWorld(comm);
  const int slice = blockIdx.x * kSlice, i = slice + threadIdx.x;
  const ncclGin_WeakSignalInc arrived{blockIdx.x};
  sums.localPtr()[i] = payload(world.rank, 0, i);
  __syncthreads();
  // reported: source_reused
  if (i == slice) gin.put(world, next(world), inbox + slice, sums + slice, kSlice, arrived);
#ifdef FIXED
  gin.flush(ncclCoopCta());
#else
  ncclGin(comm, 0).flush(ncclCoopCta());
#endif
  // reported: source_reused
  sums.localPtr()[i] = 0;

  gin.waitSignal(ncclCoopCta(), blockIdx.x, 1);
  expect(inbox.localPtr()[i], payload(previous(world), 0, i));
  gin.flush(ncclCoopCta());
}

int main() {
  Job job;
  const Ints sums = job.window(kBlocks * kSlice), inbox = job.window(kBlocks * kSlice);
  job.needs.ginContextCount = job.needs.ginSignalCount = kBlocks;
  sendAndClear<<<kBlocks, kSlice>>>(job.connect(), sums, inbox);
  return job.finish();
}
