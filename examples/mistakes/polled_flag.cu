// The receiver polls a flag that is put after the data. Polling is legal, but two puts may arrive
// in any order. The mended program polls each word of the data itself.
#include "job.h"

constexpr int kWords = 32;

__global__ void exchange(ncclDevComm comm, Ints outbox, Ints inbox) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int lane = threadIdx.x;
  const volatile int* const in = inbox.localPtr();
#ifdef FIXED
  gin.putValue(world, next(world), inbox + lane, payload(world.rank, 0, lane));
  while (in[lane] == 0) continue;
  expect(in[lane], payload(previous(world), 0, lane));
#else
  outbox.localPtr()[lane] = payload(world.rank, 0, lane);
  __syncwarp();
  if (lane == 0) {
    // reported: read_too_early
    gin.put(world, next(world), inbox, outbox, kWords);
    gin.putValue(world, next(world), inbox + kWords, 1);
  }
  while (in[kWords] == 0) continue;
  __threadfence_system();
  // reported: read_too_early
  expect(inbox.localPtr()[lane], payload(previous(world), 0, lane));
#endif
  gin.flush(ncclCoopWarp());
}

int main() {
  Job job;
  const Ints outbox = job.window(kWords), inbox = job.window(kWords + 1);
  exchange<<<1, kWords>>>(job.connect(), outbox, inbox);
  return job.finish();
}
