// The receiver gives its slot back as soon as a message has come, and reads it afterwards.
#include "job.h"

constexpr int kRounds = 3, kWords = 64;
constexpr ncclGinSignal_t kArrived = 0, kFree = 1;

__global__ void passOn(ncclDevComm comm, Ints outbox, Ints slot) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int i = threadIdx.x;
  const ncclGin_StrongSignalInc arrived{kArrived};
  for (int round = 0; round < kRounds; round++) {
    outbox.localPtr()[i] = payload(world.rank, round, i);
    gin.waitSignal(ncclCoopCta(), kFree, round);
    // reported: overwritten
    gin.put(world, next(world), slot, outbox, kWords, arrived, ncclGin_None(), ncclCoopCta());
    gin.waitSignal(ncclCoopCta(), kArrived, round + 1);
#ifndef FIXED
    gin.signal(world, previous(world), ncclGin_WeakSignalInc{kFree}, ncclCoopCta());
#endif
    gin.flush(ncclCoopCta());
    // reported: overwritten
    expect(slot.localPtr()[i], payload(previous(world), round, i));
#ifdef FIXED
    gin.signal(world, previous(world), ncclGin_WeakSignalInc{kFree}, ncclCoopCta());
#endif
  }
  gin.waitSignal(ncclCoopCta(), kFree, kRounds);
}

int main() {
  Job job;
  const Ints outbox = job.window(kWords), slot = job.window(kWords);
  job.needs.ginSignalCount = 2;
  passOn<<<1, kWords>>>(job.connect(), outbox, slot);
  return job.finish();
}
