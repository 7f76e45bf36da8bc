// One thread waits for the signal, and the block's other warps do not wait for it.
#include "job.h"

constexpr int kVectors = 128, kWords = 4 * kVectors;

__global__ void exchange(ncclDevComm comm, Ints outbox, Ints inbox) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int i = threadIdx.x, word = payload(world.rank, 0, i);
  reinterpret_cast<int4*>(outbox.localPtr())[i] = make_int4(word, word, word, word);
  __syncthreads();
  if (i == 0) {
    // reported: read_too_early
    gin.put(world, next(world), inbox, outbox, kWords, ncclGin_WeakSignalInc{0});
    gin.waitSignal(ncclCoopThread(), 0, 1);
  }
#ifdef FIXED
  __syncthreads();
#endif
  // reported: read_too_early
  const int4 got = reinterpret_cast<const int4*>(inbox.localPtr())[i];
  expect(got.x & got.y & got.z & got.w, payload(previous(world), 0, i));
  gin.flush(ncclCoopCta());
}

int main() {
  Job job;
  const Ints outbox = job.window(kWords), inbox = job.window(kWords);
  job.needs.ginSignalCount = 1;
  exchange<<<1, kVectors>>>(job.connect(), outbox, inbox);
  return job.finish();
}
