// Calls by the coops that the interpreter does not have: a span of warps, lanes, and ncclCoopAny.
#include "case_kernel.h"
#include "uneven.h"

// All of the block but its first 64 threads. The whole block must call.
DEVICE ncclCoopWarpSpan laterWarps() {
#if IS_REFERENCE || defined(__HIP__)
  ncclCoopNamedBarrierInit();
#endif
  const int first = kLeadersWarp / device::kWarpSize;
  return ncclCoopWarpSpan(first, device::threads() / device::kWarpSize - first, 1);
}

// The later half of the coop is late to write the source, and all reuse it after the flush.
template <typename Group>
DEVICE void putFlushAndWait(Group coop, ncclGin gin, Peer own, Written src, Written rewritten,
                            Arrives dst, Awaited done) {
  if (coop.thread_rank() >= coop.size() / 2) beLate();
  src.fill(coop);
  gin.put(ncclTeamWorld(gin.comm), own, dst.window, dst.offset, src.window, src.offset, dst.bytes,
          ncclGin_SignalInc{done.id}, ncclGin_None{}, coop);
  gin.flush(coop);
  rewritten.fill(coop);
  if (coop.thread_rank() == 0) done.note();
  gin.waitSignal(coop, done.id, done.value);
  dst.check(coop);
}

CASE_KERNEL(span_put, Peer own, Written src, Written rewritten, Arrives dst, Awaited done) {
  const ncclCoopWarpSpan span = laterWarps();
  if (device::thread() < kLeadersWarp) return;
  putFlushAndWait(span, ncclGin(comm, context), own, src, rewritten, dst, done);
}

CASE_KERNEL(lanes_put, Peer own, Written src, Written rewritten, Arrives dst, Awaited done) {
  // The leader is not the warp's first lane.
  constexpr uint32_t kOddLanes = 0xaaaaaaaa;
  if (device::thread() >= 32 || device::thread() % 2 == 0) return;
  putFlushAndWait(ncclCoopLanes(kOddLanes), ncclGin(comm, context), own, src, rewritten, dst, done);
}

CASE_KERNEL(any_put, Peer own, Written src, Written rewritten, Arrives dst, Awaited done) {
#if HAS_COOP_ANY
  putFlushAndWait(ncclCoopAny(ncclCoopCta()), ncclGin(comm, context), own, src, rewritten, dst,
                  done);
#endif
}
