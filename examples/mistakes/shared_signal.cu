// All senders raise one signal, and the receiver takes its n-th rise for the n-th rank's.
#include "job.h"

constexpr int kPart = 64;

__global__ void allGather(ncclDevComm comm, Ints own, Ints all) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int i = threadIdx.x;
  own.localPtr()[i] = payload(world.rank, 0, i);
  __syncthreads();
#ifdef FIXED
  const ncclGin_WeakSignalInc arrived{ncclGinSignal_t(world.rank)};
#else
  const ncclGin_WeakSignalInc arrived{0};
#endif
  // reported: read_too_early
  if (i < world.nRanks) gin.put(world, i, all + world.rank * kPart, own, kPart, arrived);

  for (int rank = 0; rank < world.nRanks; rank++) {
#ifdef FIXED
    gin.waitSignal(ncclCoopCta(), rank, 1);
#else
    gin.waitSignal(ncclCoopCta(), 0, rank + 1);
#endif
    // reported: read_too_early
    expect(all.localPtr()[rank * kPart + i], payload(rank, 0, i));
  }
  gin.flush(ncclCoopCta());
}

int main() {
  Job job;
  const Ints own = job.window(kPart), all = job.window(job.ranks * kPart);
  job.needs.ginSignalCount = job.ranks;
  allGather<<<1, kPart>>>(job.connect(), own, all);
  return job.finish();
}
