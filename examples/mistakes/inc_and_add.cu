// One signal counts a header with Inc, and then the tokens with Add.
#include "job.h"

constexpr int kTokens = 32;

__global__ void dispatch(ncclDevComm comm, Ints tokens, Ints inbox) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int lane = threadIdx.x, peer = next(world);
  tokens.localPtr()[lane] = payload(world.rank, 0, lane);
  __syncwarp();
  if (lane == 0) {
#ifdef FIXED
    gin.putValue(world, peer, inbox + kTokens, kTokens, ncclGin_WeakSignalAdd{0, 1});
#else
    // reported: misuse
    gin.putValue(world, peer, inbox + kTokens, kTokens, ncclGin_WeakSignalInc{0});
#endif
    // reported: misuse
    gin.put(world, peer, inbox, tokens, kTokens, ncclGin_WeakSignalAdd{0, kTokens});
  }
  gin.waitSignal(ncclCoopWarp(), 0, 1 + kTokens);
  expect(inbox.localPtr()[kTokens], kTokens);
  expect(inbox.localPtr()[lane], payload(previous(world), 0, lane));
  gin.flush(ncclCoopWarp());
}

int main() {
  Job job;
  const Ints tokens = job.window(kTokens), inbox = job.window(kTokens + 1);
  job.needs.ginSignalCount = 1;
  dispatch<<<1, kTokens>>>(job.connect(), tokens, inbox);
  return job.finish();
}
