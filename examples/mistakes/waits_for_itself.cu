// Each rank sends to every other, and waits for as many signals as there are ranks.
#include "job.h"

__global__ void greetAll(ncclDevComm comm, Ints inbox) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int peer = threadIdx.x, word = payload(world.rank, 0, 0);
  const bool isPeer = peer < world.nRanks && peer != world.rank;
  if (isPeer) gin.putValue(world, peer, inbox + world.rank, word, ncclGin_WeakSignalInc{0});
#ifdef FIXED
  gin.waitSignal(ncclCoopCta(), 0, world.nRanks - 1);
#else
  // reported: deadlock
  gin.waitSignal(ncclCoopCta(), 0, world.nRanks);
#endif
  if (isPeer) expect(inbox.localPtr()[peer], payload(peer, 0, 0));
}

int main() {
  Job job;
  const Ints inbox = job.window(job.ranks);
  job.needs.ginSignalCount = 1;
  greetAll<<<1, 64>>>(job.connect(), inbox);
  return job.finish();
}
