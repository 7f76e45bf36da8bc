// A block fetches a row of its neighbour's table, and reads it before the flush.
#include "job.h"

constexpr int kRow = 128;

__global__ void fill(ncclDevComm comm, Ints table) {
  table.localPtr()[threadIdx.x] = payload(comm.rank, 0, threadIdx.x);
}

__global__ void lookUp(ncclDevComm comm, Ints table, Ints row) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  // reported: read_too_early
  gin.get(world, next(world), table.window, 0, row.window, 0, kRow * sizeof(int), ncclCoopCta());
#ifdef FIXED
  gin.flush(ncclCoopCta());
#endif
  // reported: read_too_early
  expect(row.localPtr()[threadIdx.x], payload(next(world), 0, threadIdx.x));
  gin.flush(ncclCoopCta());
}

int main() {
  Job job;
  const Ints table = job.window(kRow), row = job.window(kRow);
  const ncclDevComm comm = job.connect();
  fill<<<1, kRow>>>(comm, table);
  job.meet();
  lookUp<<<1, kRow>>>(comm, table, row);
  return job.finish();
}
