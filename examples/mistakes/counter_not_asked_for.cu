// Counters are numbered from 0, and this kernel numbers its warps' from 1.
#include "job.h"

constexpr int kWarps = 2, kRow = 32;

__global__ void sendRows(ncclDevComm comm, Ints outbox, Ints inbox) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const unsigned i = threadIdx.x, warp = i / kRow, row = warp * kRow;
#ifdef FIXED
  const ncclGin_WeakCounterInc sent{warp};
#else
  const ncclGin_WeakCounterInc sent{warp + 1};
#endif
  const ncclGin_WeakSignalInc arrived{0};
  outbox.localPtr()[i] = payload(world.rank, 0, i);
  // reported: out_of_bounds
  gin.put(world, next(world), inbox + row, outbox + row, kRow, arrived, sent, ncclCoopWarp());
  gin.waitSignal(ncclCoopCta(), 0, kWarps);
  expect(inbox.localPtr()[i], payload(previous(world), 0, i));
  gin.flush(ncclCoopCta());
}

int main() {
  Job job;
  const Ints outbox = job.window(kWarps * kRow), inbox = job.window(kWarps * kRow);
  job.needs.ginSignalCount = 1;
  job.needs.ginCounterCount = kWarps;
  sendRows<<<1, kWarps * kRow>>>(job.connect(), outbox, inbox);
  return job.finish();
}
