// A kernel clears its inbox when it starts. A faster rank's put may be there already.
#include "job.h"

constexpr int kWords = 64;

__global__ void exchange(ncclDevComm comm, Ints outbox, Ints inbox) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int i = threadIdx.x;
  // reported: overwritten
  inbox.localPtr()[i] = 0;
  outbox.localPtr()[i] = payload(world.rank, 0, i);
#ifdef FIXED
  ncclGinBarrier(ncclCoopCta(), gin, ncclTeamTagWorld(), 0);
#endif
  __syncthreads();
  // reported: overwritten
  if (i == 0) gin.put(world, next(world), inbox, outbox, kWords, ncclGin_WeakSignalInc{0});
  gin.waitSignal(ncclCoopCta(), 0, 1);
  expect(inbox.localPtr()[i], payload(previous(world), 0, i));
  gin.flush(ncclCoopCta());
}

int main() {
  Job job;
  const Ints outbox = job.window(kWords), inbox = job.window(kWords);
  job.needs.ginSignalCount = job.needs.worldGinBarrierCount = 1;
  exchange<<<1, kWords>>>(job.connect(), outbox, inbox);
  return job.finish();
}
