// A warp fetches the next tile while it works on this one. It asks for the flush before the get,
// so the flush does not cover it.
#include "job.h"

constexpr int kTiles = 3, kTile = 32, kTileBytes = kTile * sizeof(int);

__global__ void fill(ncclDevComm comm, Ints table) {
  table.localPtr()[blockIdx.x * kTile + threadIdx.x] = payload(comm.rank, blockIdx.x, threadIdx.x);
}

__global__ void scan(ncclDevComm comm, ncclWindow_t table, Ints tiles) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int lane = threadIdx.x, peer = next(world);
  ncclGinRequest_t fetched;
  for (int tile = 0; tile <= kTiles; tile++) {
    if (lane == 0 && tile > 0) gin.wait(fetched);
    if (lane == 0 && tile < kTiles) {
#ifndef FIXED
      gin.flushAsync(world, peer, &fetched);
#endif
      // reported: read_too_early
      gin.get(world, peer, table, tile * kTileBytes, tiles.window, tile * kTileBytes, kTileBytes);
#ifdef FIXED
      gin.flushAsync(world, peer, &fetched);
#endif
    }
    __syncwarp();
    if (tile == 0) continue;
    // reported: read_too_early
    expect(tiles.localPtr()[(tile - 1) * kTile + lane], payload(peer, tile - 1, lane));
  }
  gin.flush(ncclCoopWarp());
}

int main() {
  Job job;
  const Ints table = job.window(kTiles * kTile), tiles = job.window(kTiles * kTile);
  const ncclDevComm comm = job.connect();
  fill<<<kTiles, kTile>>>(comm, table);
  job.meet();
  scan<<<1, kTile>>>(comm, table.window, tiles);
  return job.finish();
}
