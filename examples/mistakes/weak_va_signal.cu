// Each warp sends a row. Then one thread raises a VA signal, which is weak and so covers no row.
#include "job.h"

constexpr int kRows = 4, kRow = 32;

__global__ void sendRows(ncclDevComm comm, Ints outbox, Ints inbox, ncclWindow_t flags) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int i = threadIdx.x, row = i / kRow * kRow, peer = next(world);
  outbox.localPtr()[i] = payload(world.rank, 0, i);
  const ncclGin_None none{};
  // reported: read_too_early
  gin.put(world, peer, inbox + row, outbox + row, kRow, none, none, ncclCoopWarp());
#ifdef FIXED
  gin.signal(world, peer, ncclGin_StrongVASignalInc{flags, 0}, ncclCoopCta());
#else
  gin.signal(world, peer, ncclGin_WeakVASignalInc{flags, 0}, ncclCoopCta());
#endif
  gin.waitSignal(ncclCoopCta(), flags, 0, 1);
  // reported: read_too_early
  expect(inbox.localPtr()[i], payload(previous(world), 0, i));
  gin.flush(ncclCoopCta());
}

int main() {
  Job job;
  const Ints outbox = job.window(kRows * kRow), inbox = job.window(kRows * kRow);
  const Ints flags = job.window(2, NCCL_WIN_STRICT_ORDERING);
  sendRows<<<1, kRows * kRow>>>(job.connect(), outbox, inbox, flags.window);
  return job.finish();
}
