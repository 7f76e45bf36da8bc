// The sender chooses a context by its own rank, and so does the receiver. Each context has signals
// of its own.
#include "job.h"

__global__ void greet(ncclDevComm comm, Ints inbox) {
  const ncclTeam world = ncclTeamWorld(comm);
  const ncclGin out(comm, world.rank % comm.ginContextCount);
#ifdef FIXED
  const ncclGin in(comm, previous(world) % comm.ginContextCount);
#else
  const ncclGin in(comm, world.rank % comm.ginContextCount);
#endif
  out.putValue(world, next(world), inbox, payload(world.rank, 0, 0), ncclGin_WeakSignalInc{0});
  // reported: deadlock
  in.waitSignal(ncclCoopThread(), 0, 1);
  expect(*inbox.localPtr(), payload(previous(world), 0, 0));
}

int main() {
  Job job;
  const Ints inbox = job.window(1);
  job.needs.ginContextCount = 2;
  job.needs.ginSignalCount = 1;
  greet<<<1, 1>>>(job.connect(), inbox);
  return job.finish();
}
