// Each block sends its slice on a context of its own, but all signal on context 0.
#include "job.h"

constexpr int kBlocks = 2, kSlice = 64;

__global__ void sendSlices(ncclDevComm comm, Ints outbox, Ints inbox) {
  const ncclGin data(comm, blockIdx.x % comm.ginContextCount);
#ifdef FIXED
  const ncclGin& control = data;
#else
  const ncclGin control(comm, 0);
#endif
  const ncclTeam world = ncclTeamWorld(comm);
  const int slice = blockIdx.x * kSlice, i = slice + threadIdx.x;
  outbox.localPtr()[i] = payload(world.rank, 0, i);
  __syncthreads();
  if (threadIdx.x == 0) {
    // reported: read_too_early
    data.put(world, next(world), inbox + slice, outbox + slice, kSlice);
    control.signal(world, next(world), ncclGin_StrongSignalInc{blockIdx.x});
  }
  control.waitSignal(ncclCoopCta(), blockIdx.x, 1);
  // reported: read_too_early
  expect(inbox.localPtr()[i], payload(previous(world), 0, i));
  data.flush(ncclCoopCta());
}

int main() {
  Job job;
  const Ints outbox = job.window(kBlocks * kSlice), inbox = job.window(kBlocks * kSlice);
  job.needs.ginContextCount = job.needs.ginSignalCount = kBlocks;
  sendSlices<<<kBlocks, kSlice>>>(job.connect(), outbox, inbox);
  return job.finish();
}
