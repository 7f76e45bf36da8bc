// The timed waits of the C interface, on cells that are at their awaited value.
#include "case_kernel.h"

CASE_KERNEL(c_timed_waits, Awaited done, Awaited sent, Awaited inWindow, Answer succeeded,
            Answer timedOut) {
#if HAS_C_TIMED_WAITS
  if (device::thread() != 0) return;
  constexpr uint64_t kCycles = 1000000;
  ncclGin_C gin(comm, NCCL_GIN_BACKEND_MASK_ALL, context);
  const ncclCoopAny alone = ncclCoopThread();
  const auto countOf = [&](ncclResult_t result, uint64_t beyond) {
    return (ncclGinWaitSignalTimeout(&gin, alone, done.id, done.value + beyond, 64, kAcquire,
                                     kCycles) == result) +
           (ncclGinWaitCounterTimeout(&gin, alone, sent.id, sent.value + beyond, 56, kAcquire,
                                      kCycles) == result) +
           (ncclGinWaitSignalTimeoutVA(&gin, alone, inWindow.window, inWindow.offset,
                                       inWindow.value + beyond, 64, kAcquire, kCycles) == result);
  };
  const ncclResult_t flushed = ncclGinFlushTimeout(&gin, alone, kAcquire, false, nullptr, kCycles);
  succeeded.give(countOf(ncclSuccess, 0) + (flushed == ncclSuccess));
  timedOut.give(countOf(ncclTimeout, 1));
#endif
}
