// Ranks swap halos at each step. A rank that has its neighbour's halo may send the next one while
// the neighbour still reads the last. Two buffers in turn mend that.
#include "job.h"

constexpr int kSteps = 4, kHalo = 32;
#ifdef FIXED
constexpr int kBuffers = 2;
#else
constexpr int kBuffers = 1;
#endif

__global__ void swapHalos(ncclDevComm comm, Ints edge, Ints halos, int step) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int lane = threadIdx.x, peer = world.nRanks - 1 - world.rank;
  const Ints halo = halos + step % kBuffers * kHalo;
  const ncclGin_StrongSignalInc arrived{0};
  edge.localPtr()[lane] = payload(world.rank, step, lane);
  // reported: overwritten
  gin.put(world, peer, halo, edge, kHalo, arrived, ncclGin_None(), ncclCoopWarp());
  gin.waitSignal(ncclCoopWarp(), 0, step + 1);
  expect(halo.localPtr()[lane], payload(peer, step, lane));
  gin.flush(ncclCoopWarp());
}

int main() {
  Job job;
  const Ints edge = job.window(kHalo), halos = job.window(kBuffers * kHalo);
  job.needs.ginSignalCount = 1;
  const ncclDevComm comm = job.connect();
  for (int step = 0; step < kSteps; step++) swapHalos<<<1, kHalo>>>(comm, edge, halos, step);
  return job.finish();
}
