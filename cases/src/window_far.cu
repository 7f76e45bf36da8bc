// Transfers whose offsets need more than 32 bits.
#include "case_kernel.h"

DEVICE void checkOnArrival(ncclGin gin, Awaited done, Arrives dst) {
  done.note();
  gin.waitSignal(ncclCoopThread(), done.id, done.value);
  dst.check(ncclCoopThread());
}

CASE_KERNEL(far_put, Peer next, Span src, Arrives dst, Awaited done) {
  if (device::thread() != 0) return;
  const ncclGin gin(comm, context);
  gin.put(ncclTeamWorld(comm), next, dst.window, dst.offset, src.window, src.offset, dst.bytes,
          ncclGin_SignalInc{done.id});
  checkOnArrival(gin, done, dst);
}

CASE_KERNEL(far_put_value, Peer next, uint64_t value, Arrives dst, Awaited done) {
  if (device::thread() != 0) return;
  const ncclGin gin(comm, context);
  gin.putValue(ncclTeamWorld(comm), next, dst.window, dst.offset, value,
               ncclGin_SignalInc{done.id});
  checkOnArrival(gin, done, dst);
}

CASE_KERNEL(far_get, Peer next, Span src, Arrives dst, Completion landed) {
#if HAS_GET
  if (device::thread() != 0) return;
  const ncclGin gin(comm, context);
  gin.get(ncclTeamWorld(comm), next, src.window, src.offset, dst.window, dst.offset, dst.bytes);
  landed.note();
  gin.flush(ncclCoopThread());
  dst.check(ncclCoopThread());
#endif
}

// `near` is the cell that a shortened offset would name. Watching both spares a hang.
CASE_KERNEL(far_va_signal, Peer next, Span near, Awaited done, Answer raised) {
#if HAS_VA_SIGNALS
  if (device::thread() != 0) return;
  const ncclGin gin(comm, context);
  gin.signal(ncclTeamWorld(comm), next, ncclGin_VASignalInc{done.window, done.offset});
  done.note();
  const auto far = [&] { return gin.readSignal(done.window, done.offset); };
  for (device::Backoff backoff; far() + gin.readSignal(near.window, near.offset) == 0;)
    backoff.pause();
  raised.give(far());
#endif
}
