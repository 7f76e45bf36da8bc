// A slot is padded with one put, and its tokens follow in another. Nothing orders the two.
#include "job.h"

constexpr int kSlot = 128, kTokens = 48;

__global__ void dispatch(ncclDevComm comm, Ints tokens, Ints padding, Ints slot) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int i = threadIdx.x;
  tokens.localPtr()[i] = payload(world.rank, 0, i);
  padding.localPtr()[i] = -1;
  __syncthreads();
  if (i == 0) {
#ifdef FIXED
    gin.put(world, next(world), slot + kTokens, padding, kSlot - kTokens);
#else
    // reported: overwritten
    gin.put(world, next(world), slot, padding, kSlot);
#endif
    // reported: overwritten
    gin.put(world, next(world), slot, tokens, kTokens);
    gin.signal(world, next(world), ncclGin_StrongSignalInc{0});
  }
  gin.waitSignal(ncclCoopCta(), 0, 1);
  expect(slot.localPtr()[i], i < kTokens ? payload(previous(world), 0, i) : -1);
  gin.flush(ncclCoopCta());
}

int main() {
  Job job;
  const Ints outbox = job.window(2 * kSlot), slot = job.window(kSlot);
  job.needs.ginSignalCount = 1;
  dispatch<<<1, kSlot>>>(job.connect(), outbox, outbox + kSlot, slot);
  return job.finish();
}
