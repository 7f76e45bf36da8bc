// A VA signal lies in a window that was not registered with strict ordering.
#include "job.h"

constexpr int kWords = 64;

__global__ void exchange(ncclDevComm comm, Ints outbox, Ints inbox, ncclWindow_t flags) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  const int i = threadIdx.x;
  const ncclGin_StrongVASignalInc arrived{flags, 0};
  outbox.localPtr()[i] = payload(world.rank, 0, i);
  // reported: misuse
  gin.put(world, next(world), inbox, outbox, kWords, arrived, ncclGin_None(), ncclCoopCta());
  gin.waitSignal(ncclCoopCta(), flags, 0, 1);
  expect(inbox.localPtr()[i], payload(previous(world), 0, i));
  gin.flush(ncclCoopCta());
}

int main() {
  Job job;
  const Ints outbox = job.window(kWords), inbox = job.window(kWords);
#ifdef FIXED
  const Ints flags = job.window(2, NCCL_WIN_STRICT_ORDERING);
#else
  const Ints flags = job.window(2);
#endif
  exchange<<<1, kWords>>>(job.connect(), outbox, inbox, flags.window);
  return job.finish();
}
