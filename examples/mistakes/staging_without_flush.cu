// Every chunk goes through one staging buffer, which is filled again straight after the put.
#include "job.h"

constexpr int kChunks = 3, kChunk = 128;

__global__ void sendChunks(ncclDevComm comm, Ints staging, Ints inbox) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int i = threadIdx.x, peer = next(world);
  const ncclGin_WeakSignalInc arrived{0};
  for (int chunk = 0; chunk < kChunks; chunk++) {
    // reported: source_reused
    staging.localPtr()[i] = payload(world.rank, chunk, i);
    const Ints slot = inbox + chunk * kChunk;
    // reported: source_reused
    gin.put(world, peer, slot, staging, kChunk, arrived, ncclGin_None(), ncclCoopCta());
#ifdef FIXED
    gin.flush(ncclCoopCta());
#endif
  }
  gin.waitSignal(ncclCoopCta(), 0, kChunks);
  for (int chunk = 0; chunk < kChunks; chunk++) {
    expect(inbox.localPtr()[chunk * kChunk + i], payload(previous(world), chunk, i));
  }
  gin.flush(ncclCoopCta());
}

int main() {
  Job job;
  const Ints staging = job.window(kChunk), inbox = job.window(kChunks * kChunk);
  job.needs.ginSignalCount = 1;
  sendChunks<<<1, kChunk>>>(job.connect(), staging, inbox);
  return job.finish();
}
