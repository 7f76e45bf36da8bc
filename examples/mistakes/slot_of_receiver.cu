// An alltoall places each part by its receiver and not by its sender, so all land in one slot. Each
// rank also names itself in one word of the root's, which any of them may win. That is legal.
#include "job.h"

constexpr int kPart = 32, kPartBytes = kPart * sizeof(int);

__global__ void allToAll(ncclDevComm comm, Ints outbox, Ints inbox, Ints volunteer) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int peer = blockIdx.x, lane = threadIdx.x, i = peer * kPart + lane;
  outbox.localPtr()[i] = payload(world.rank, peer, lane);
  __syncwarp();
  if (lane == 0) {
#ifdef FIXED
    const size_t to = world.rank * kPartBytes;
#else
    const size_t to = peer * kPartBytes;
#endif
    if (peer == 0) gin.putValue(world, 0, volunteer, world.rank + 1);
    // reported: overwritten
    gin.put(world, peer, inbox.window, to, outbox.window, peer * kPartBytes, kPartBytes);
    gin.signal(world, peer, ncclGin_StrongSignalInc{0});
  }
  gin.waitSignal(ncclCoopWarp(), 0, world.nRanks);
  expect(inbox.localPtr()[i], payload(peer, world.rank, lane));
  if (world.rank == 0) expect(*volunteer.localPtr() > 0, true);
  gin.flush(ncclCoopWarp());
}

int main() {
  Job job;
  const int words = job.ranks * kPart;
  const Ints outbox = job.window(words), inbox = job.window(words + 1);
  job.needs.ginSignalCount = 1;
  allToAll<<<job.ranks, kPart>>>(job.connect(), outbox, inbox, inbox + words);
  return job.finish();
}
