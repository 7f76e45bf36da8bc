// A ring adds what arrives into the buffer that it has just sent. That a neighbour's put has
// arrived says nothing of this rank's own.
#include "job.h"

constexpr int kWords = 64;

__global__ void addNeighbour(ncclDevComm comm, Ints sums, Ints inbox) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int i = threadIdx.x;
  int* const sum = sums.localPtr() + i;
  *sum = payload(world.rank, 0, i);
  __syncthreads();
  // reported: source_reused
  if (i == 0) gin.put(world, next(world), inbox, sums, kWords, ncclGin_WeakSignalInc{0});
  gin.waitSignal(ncclCoopCta(), 0, 1);
#ifdef FIXED
  gin.flush(ncclCoopCta());
#endif
  // reported: source_reused
  atomicAdd(sum, inbox.localPtr()[i]);
  gin.flush(ncclCoopCta());
  expect(*sum, payload(world.rank, 0, i) + payload(previous(world), 0, i));
}

int main() {
  Job job;
  const Ints sums = job.window(kWords), inbox = job.window(kWords);
  job.needs.ginSignalCount = 1;
  addNeighbour<<<1, kWords>>>(job.connect(), sums, inbox);
  return job.finish();
}
