// The window has a slot for each other rank, but is indexed by rank. The last rank's put lands past
// its end, in memory that the allocation happens to have.
#include "job.h"

constexpr int kSlot = 1024;

__global__ void allGather(ncclDevComm comm, Ints own, Ints all) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int peer = threadIdx.x;
  if (peer < world.nRanks && peer != world.rank) {
    // reported: out_of_bounds
    gin.put(world, peer, all + world.rank * kSlot, own, kSlot, ncclGin_WeakSignalInc{0});
  }
  gin.waitSignal(ncclCoopWarp(), 0, world.nRanks - 1);
  gin.flush(ncclCoopWarp());
}

int main() {
  Job job;
#ifdef FIXED
  const int slots = job.ranks;
#else
  const int slots = job.ranks - 1;
#endif
  const Ints own = job.window(kSlot), all = job.window(slots * kSlot);
  job.needs.ginSignalCount = 1;
  allGather<<<1, 32>>>(job.connect(), own, all);
  return job.finish();
}
