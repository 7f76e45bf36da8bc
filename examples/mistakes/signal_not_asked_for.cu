// Each block has a signal, but the host asks for only one. The second block's is the barrier's.
#include "job.h"

constexpr int kBlocks = 2;

__global__ void greet(ncclDevComm comm, Ints inbox) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const unsigned block = blockIdx.x;
  const int word = payload(world.rank, 0, block);
  // reported: out_of_bounds
  gin.putValue(world, next(world), inbox + block, word, ncclGin_WeakSignalInc{block});
  gin.waitSignal(ncclCoopThread(), block, 1);
  expect(inbox.localPtr()[block], payload(previous(world), 0, block));
}

int main() {
  Job job;
  const Ints inbox = job.window(kBlocks);
  job.needs.worldGinBarrierCount = 1;
#ifdef FIXED
  job.needs.ginSignalCount = kBlocks;
#else
  job.needs.ginSignalCount = 1;
#endif
  greet<<<kBlocks, 1>>>(job.connect(), inbox);
  return job.finish();
}
