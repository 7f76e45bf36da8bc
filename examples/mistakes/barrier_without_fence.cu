// An all-gather ends with a barrier that only synchronises, and makes no put visible.
#include "job.h"

constexpr int kPart = 64;

__global__ void allGather(ncclDevComm comm, Ints own, Ints all) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int i = threadIdx.x;
  own.localPtr()[i] = payload(world.rank, 0, i);
  __syncthreads();
  // reported: read_too_early
  if (i < world.nRanks) gin.put(world, i, all + world.rank * kPart, own, kPart);

#ifdef FIXED
  const ncclGinFenceLevel fence = ncclGinFenceLevel::Put;
#else
  const ncclGinFenceLevel fence = ncclGinFenceLevel::None;
#endif
  ncclGinBarrier(ncclCoopCta(), gin, ncclTeamTagWorld(), 0, cuda::memory_order_acq_rel, fence);
  for (int rank = 0; rank < world.nRanks; rank++) {
    // reported: read_too_early
    expect(all.localPtr()[rank * kPart + i], payload(rank, 0, i));
  }
  gin.flush(ncclCoopCta());
}

int main() {
  Job job;
  const Ints own = job.window(kPart), all = job.window(job.ranks * kPart);
  job.needs.worldGinBarrierCount = 1;
  allGather<<<1, kPart>>>(job.connect(), own, all);
  return job.finish();
}
