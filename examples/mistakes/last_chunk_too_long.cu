// A table is fetched in whole chunks, though the last is only part of one.
#include "job.h"

constexpr size_t kTableBytes = 10000, kChunkBytes = 4096, kChunks = 3;

__global__ void fetch(ncclDevComm comm, ncclWindow_t table, ncclWindow_t copy) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const size_t start = blockIdx.x * kChunkBytes;
#ifdef FIXED
  const size_t bytes = min(kChunkBytes, kTableBytes - start);
#else
  const size_t bytes = kChunkBytes;
#endif
  // reported: out_of_bounds
  gin.get(world, next(world), table, start, copy, start, bytes, ncclCoopCta());
  gin.flush(ncclCoopCta());
}

int main() {
  Job job;
  const Ints table = job.window(kTableBytes / sizeof(int));
  const Ints copy = job.window(kChunks * kChunkBytes / sizeof(int));
  fetch<<<kChunks, 64>>>(job.connect(), table.window, copy.window);
  return job.finish();
}
