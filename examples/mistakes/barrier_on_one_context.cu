// An alltoall spreads its puts over the contexts, and its barrier fences only the first.
#include "job.h"

constexpr int kPart = 32;

__global__ void allToAll(ncclDevComm comm, Ints outbox, Ints inbox) {
  const ncclTeam world = ncclTeamWorld(comm);
  const int i = threadIdx.x, peer = i / kPart, lane = i % kPart;
  const ncclGin gin(comm, peer % comm.ginContextCount);
  outbox.localPtr()[i] = payload(world.rank, peer, lane);
  __syncwarp();
  // reported: read_too_early
  if (lane == 0) gin.put(world, peer, inbox + world.rank * kPart, outbox + i, kPart);

#ifdef FIXED
  ncclGinBarrier(ncclCoopCta(), ncclGinAllContexts(comm), ncclTeamTagWorld(), 0);
#else
  ncclGinBarrier(ncclCoopCta(), ncclGin(comm, 0), ncclTeamTagWorld(), 0);
#endif
  // reported: read_too_early
  expect(inbox.localPtr()[i], payload(peer, world.rank, lane));
  gin.flush(ncclCoopWarp());
}

int main() {
  Job job;
  const Ints outbox = job.window(job.ranks * kPart), inbox = job.window(job.ranks * kPart);
  job.needs.ginContextCount = 2;
  job.needs.worldGinBarrierCount = 1;
  allToAll<<<1, job.ranks * kPart>>>(job.connect(), outbox, inbox);
  return job.finish();
}
