// A graph packs and sends in turn. The end of a kernel does not complete its puts, so the next
// packing overwrites their source.
#include "job.h"

constexpr int kSteps = 3, kWords = 64;

__global__ void pack(ncclDevComm comm, Ints outbox, int step) {
  // reported: source_reused
  outbox.localPtr()[threadIdx.x] = payload(comm.rank, step, threadIdx.x);
}

__global__ void post(ncclDevComm comm, Ints outbox, Ints slot) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  // reported: source_reused
  gin.put(world, next(world), slot, outbox, kWords, ncclGin_WeakSignalInc{0});
#ifdef FIXED
  gin.flush(ncclCoopThread());
#endif
}

__global__ void unpack(ncclDevComm comm, Ints inbox) {
  const ncclGin gin(comm, 0);
  const int i = threadIdx.x, sender = previous(ncclTeamWorld(comm));
  gin.waitSignal(ncclCoopCta(), 0, kSteps);
  for (int step = 0; step < kSteps; step++) {
    expect(inbox.localPtr()[step * kWords + i], payload(sender, step, i));
  }
}

int main() {
  Job job;
  const Ints outbox = job.window(kWords), inbox = job.window(kSteps * kWords);
  job.needs.ginSignalCount = 1;
  const ncclDevComm comm = job.connect();

  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t steps;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  for (int step = 0; step < kSteps; step++) {
    pack<<<1, kWords, 0, stream>>>(comm, outbox, step);
    post<<<1, 1, 0, stream>>>(comm, outbox, inbox + step * kWords);
  }
  unpack<<<1, kWords, 0, stream>>>(comm, inbox);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&steps, graph));
  CHECK(cudaGraphLaunch(steps, stream));
  return job.finish();
}
