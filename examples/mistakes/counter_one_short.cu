// Two staging buffers take turns, each with a counter. The wait for a buffer is one use behind.
#include "job.h"

constexpr int kChunks = 4, kChunk = 32;

__global__ void sendChunks(ncclDevComm comm, Ints staging, Ints inbox) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int lane = threadIdx.x, peer = next(world);
  const ncclGin_WeakSignalInc arrived{0};
  for (int chunk = 0; chunk < kChunks; chunk++) {
    const unsigned turn = chunk % 2, earlierUses = chunk / 2;
#ifdef FIXED
    gin.waitCounter(ncclCoopWarp(), turn, earlierUses);
#else
    if (earlierUses > 0) gin.waitCounter(ncclCoopWarp(), turn, earlierUses - 1);
#endif
    const Ints buffer = staging + turn * kChunk, slot = inbox + chunk * kChunk;
    // reported: source_reused
    buffer.localPtr()[lane] = payload(world.rank, chunk, lane);
    const ncclGin_WeakCounterInc freed{turn};
    // reported: source_reused
    gin.put(world, peer, slot, buffer, kChunk, arrived, freed, ncclCoopWarp());
  }
  gin.waitSignal(ncclCoopWarp(), 0, kChunks);
  for (int chunk = 0; chunk < kChunks; chunk++) {
    expect(inbox.localPtr()[chunk * kChunk + lane], payload(previous(world), chunk, lane));
  }
  gin.flush(ncclCoopWarp());
}

int main() {
  Job job;
  const Ints staging = job.window(2 * kChunk), inbox = job.window(kChunks * kChunk);
  job.needs.ginSignalCount = 1;
  job.needs.ginCounterCount = 2;
  sendChunks<<<1, kChunk>>>(job.connect(), staging, inbox);
  return job.finish();
}
