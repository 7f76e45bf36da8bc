// Each block takes the context of its own number, and there are more blocks than contexts.
#include "job.h"

constexpr int kBlocks = 3;

__global__ void greet(ncclDevComm comm, Ints inbox) {
  const unsigned block = blockIdx.x;
#ifdef FIXED
  const ncclGin gin(comm, block % comm.ginContextCount);
#else
  const ncclGin gin(comm, block);
#endif
  const ncclTeam world = ncclTeamWorld(comm);
  const int word = payload(world.rank, 0, block);
  // reported: out_of_bounds
  gin.putValue(world, next(world), inbox + block, word, ncclGin_WeakSignalInc{block});
  gin.waitSignal(ncclCoopThread(), block, 1);
  expect(inbox.localPtr()[block], payload(previous(world), 0, block));
}

int main() {
  Job job;
  const Ints inbox = job.window(kBlocks);
  job.needs.ginContextCount = 2;
  job.needs.ginSignalCount = kBlocks;
  greet<<<kBlocks, 1>>>(job.connect(), inbox);
  return job.finish();
}
