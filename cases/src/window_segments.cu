// Transfers between windows that have segments in the host's memory.
#include "case_kernel.h"

#if HAS_SEGMENTS
template <typename Tag>
DEVICE void putTagged(ncclGin gin, Peer next, Span src, Arrives dst, Awaited done, Awaited sent) {
  gin.put(ncclTeamWorld(gin.comm), next, dst.window, dst.offset, src.window, src.offset, dst.bytes,
          ncclGin_SignalInc{done.id}, ncclGin_CounterInc{sent.id}, ncclCoopCta(), ncclGin_None{},
          cuda::thread_scope_thread, cuda::thread_scope_system, 0u, Tag{});
}

template <typename Tag>
DEVICE void getTagged(ncclGin gin, Peer next, Span src, Arrives dst) {
  gin.get(ncclTeamWorld(gin.comm), next, src.window, src.offset, dst.window, dst.offset, dst.bytes,
          ncclCoopCta(), ncclGin_None{}, 0u, Tag{});
}
#endif

CASE_KERNEL(segments_put, bool mixed, Peer next, Span src, Arrives dst, Awaited done,
            Awaited sent) {
#if HAS_SEGMENTS
  const ncclGin gin(comm, context);
  if (mixed) putTagged<ncclGin_SegmentMixed>(gin, next, src, dst, done, sent);
  if (!mixed) putTagged<ncclGin_SegmentHostNuma>(gin, next, src, dst, done, sent);
  if (device::thread() == 0) done.note();
  gin.waitSignal(ncclCoopCta(), done.id, done.value);
  dst.check(ncclCoopCta());
  if (device::thread() == 0) sent.note();
  gin.waitCounter(ncclCoopCta(), sent.id, sent.value);
#endif
}

CASE_KERNEL(segments_get, bool mixed, Peer next, Span src, Arrives dst, Completion landed) {
#if HAS_SEGMENTS
  const ncclGin gin(comm, context);
  if (mixed) getTagged<ncclGin_SegmentMixed>(gin, next, src, dst);
  if (!mixed) getTagged<ncclGin_SegmentHostNuma>(gin, next, src, dst);
  if (device::thread() == 0) landed.note();
  gin.flush(ncclCoopCta());
  dst.check(ncclCoopCta());
#endif
}
