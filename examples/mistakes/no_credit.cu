// In a persistent kernel, even ranks stream to odd ones through one slot, and never ask whether it
// is free. They also keep a progress word there, which any of their puts may win. That is legal.
#include "job.h"

constexpr int kMessages = 4, kWords = 64;
constexpr ncclGinSignal_t kArrived = 0, kFree = 1;

__global__ void stream(ncclDevComm comm, Ints outbox, Ints slot, Ints progress) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int i = threadIdx.x, peer = world.rank ^ 1;
  if (peer >= world.nRanks) return;
  for (int message = 0; message < kMessages; message++) {
    if (world.rank % 2 == 0) {
      outbox.localPtr()[i] = payload(world.rank, message, i);
#ifdef FIXED
      gin.waitSignal(ncclCoopCta(), kFree, message);
#endif
      __syncthreads();
      if (i == 0) {
        gin.putValue(world, peer, progress, 2 * message);
        gin.putValue(world, peer, progress, 2 * message + 1);
        // reported: overwritten
        gin.put(world, peer, slot, outbox, kWords, ncclGin_StrongSignalInc{kArrived});
      }
      gin.flush(ncclCoopCta());
    } else {
      gin.waitSignal(ncclCoopCta(), kArrived, message + 1);
      expect(slot.localPtr()[i], payload(peer, message, i));
      gin.signal(world, peer, ncclGin_WeakSignalInc{kFree}, ncclCoopCta());
    }
  }
  if (world.rank % 2 == 0) gin.waitSignal(ncclCoopCta(), kFree, kMessages);
}

int main() {
  Job job;
  const Ints outbox = job.window(kWords), slot = job.window(kWords + 1);
  job.needs.ginSignalCount = 2;
  stream<<<1, kWords>>>(job.connect(), outbox, slot, slot + kWords);
  return job.finish();
}
