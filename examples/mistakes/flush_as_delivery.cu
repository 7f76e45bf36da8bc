// The sender flushes, and takes its data for delivered. A flush only frees the source.
#include "job.h"

constexpr int kWords = 64;

__global__ void exchange(ncclDevComm comm, Ints outbox, Ints inbox) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  int *const out = outbox.localPtr(), *const in = inbox.localPtr();
  for (int i = 0; i < kWords; i++) out[i] = payload(world.rank, 0, i);
  // reported: read_too_early
  gin.put(world, next(world), inbox, outbox, kWords);
  gin.flush(ncclCoopThread());
#ifdef FIXED
  gin.signal(world, next(world), ncclGin_StrongSignalInc{0});
#else
  gin.signal(world, next(world), ncclGin_WeakSignalInc{0});
#endif
  gin.waitSignal(ncclCoopThread(), 0, 1);
  // reported: read_too_early
  for (int i = 0; i < kWords; i++) expect(in[i], payload(previous(world), 0, i));
}

int main() {
  Job job;
  const Ints outbox = job.window(kWords), inbox = job.window(kWords);
  job.needs.ginSignalCount = 1;
  exchange<<<1, 1>>>(job.connect(), outbox, inbox);
  return job.finish();
}
