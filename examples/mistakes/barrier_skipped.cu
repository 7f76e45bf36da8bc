// A rank with nothing to send returns early, and leaves the others in the barrier.
#include "job.h"

__global__ void report(ncclDevComm comm, Ints inbox) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const bool hasWork = world.rank != 1;
#ifndef FIXED
  if (!hasWork) return;
#endif
  const int word = payload(world.rank, 0, 0);
  if (hasWork && threadIdx.x == 0) gin.putValue(world, 0, inbox + world.rank, word);
  ncclGinBarrierSession<ncclCoopCta> barrier(ncclCoopCta(), gin, ncclTeamTagWorld(), 0);
  // reported: deadlock
  barrier.sync(ncclCoopCta(), cuda::memory_order_acq_rel, ncclGinFenceLevel::Put);
  const int sender = threadIdx.x;
  if (world.rank == 0 && sender < world.nRanks) {
    expect(inbox.localPtr()[sender], sender == 1 ? 0 : payload(sender, 0, 0));
  }
}

int main() {
  Job job;
  const Ints inbox = job.window(job.ranks);
  job.needs.worldGinBarrierCount = 1;
  report<<<1, 32>>>(job.connect(), inbox);
  return job.finish();
}
