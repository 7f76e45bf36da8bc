// Each barrier, entered by a block whose threads are out of step. On a late rank, what the barrier
// has to announce is the work of a thread that comes long after the leader.
#include "case_kernel.h"
#include "uneven.h"

constexpr cuda::memory_order kBothWays = cuda::memory_order_acq_rel;
constexpr uint64_t kPatientCycles = uint64_t{1} << 46;

// Copies with ordinary stores, to a rank of this node.
DEVICE void storeAlone(Peer to, Span dst, Span src) {
  auto* const there = static_cast<uint64_t*>(ncclGetPeerPointer(dst.window, dst.offset, to));
  for (size_t i = 0; i < dst.bytes / 8; i++) there[i] = src.words()[i];
}

CASE_KERNEL(block_lsa_barrier, Form form, bool late, Peer to, Span src, Arrives dst, Arrives second,
            Barrier barrier) {
  {
    SlowLeader block;
    ncclLsaBarrierSession<SlowLeader> session(block, comm, ncclTeamTagLsa(), barrier.index);
    if (late) followersComeLate();
    if (isLast()) storeAlone(to, dst, src);
    if (isLast()) barrier.note();
    if (form == Form::Plain) session.sync(block, kBothWays);
    if (form == Form::Split) {
      session.arrive(block, cuda::memory_order_release);
      session.wait(block, kAcquire);
    }
#if HAS_TIMED_BARRIERS
    if (form == Form::Timed) session.sync(block, kBothWays, kPatientCycles);
#endif
    dst.check(ncclCoopCta());
  }
  // The session has ended for every thread, so any of them can begin the next.
  if (!isLast()) return;
  ncclLsaBarrierSession<ncclCoopThread> next(ncclCoopThread(), comm, ncclTeamTagLsa(),
                                             barrier.index);
  if (late) beLate();
  storeAlone(to, second, src);
  next.sync(ncclCoopThread(), kBothWays);
  second.check(ncclCoopThread());
}

#if HAS_FENCES

template <typename Enter>
DEVICE void putThenMeet(ncclGin gin, bool late, Peer to, Span src, Arrives dst, Barrier barrier,
                        Enter enter) {
  if (late) followersComeLate();
  if (isLast()) {
    gin.put(ncclTeamWorld(gin.comm), to, dst.window, dst.offset, src.window, src.offset, dst.bytes);
    barrier.note();
  }
  enter(SlowLeader());
  dst.check(ncclCoopCta());
}

template <typename Contexts>
DEVICE ncclGinBarrierSession<SlowLeader> ginSession(Contexts contexts, Barrier barrier) {
  if (barrier.kind == BarrierKind::Rail)
    return {SlowLeader(), contexts, ncclTeamTagRail(), barrier.index};
  return {SlowLeader(), contexts, ncclTeamTagWorld(), barrier.index};
}

DEVICE ncclBarrierSession<SlowLeader> hybridSession(ncclGin gin, Barrier barrier) {
  if (barrier.kind == BarrierKind::HybridRail)
    return {SlowLeader(), ncclTeamTagRail(), gin, barrier.index};
  return {SlowLeader(), ncclTeamTagWorld(), gin, barrier.index};
}

#endif

CASE_KERNEL(block_gin_barrier, bool late, Peer to, Span src, Arrives dst, Barrier barrier) {
#if HAS_FENCES
  const ncclGin gin(comm, context);
  putThenMeet(gin, late, to, src, dst, barrier, [&](SlowLeader block) {
    ginSession(gin, barrier).sync(block, kBothWays, ncclGinFenceLevel::Put);
  });
#endif
}

CASE_KERNEL(block_timed_gin_barrier, bool late, Peer to, Span src, Arrives dst, Barrier barrier) {
#if HAS_FENCES
  const ncclGin gin(comm, context);
  putThenMeet(gin, late, to, src, dst, barrier, [&](SlowLeader block) {
    ginSession(gin, barrier).sync(block, kBothWays, ncclGinFenceLevel::Put, kPatientCycles);
  });
#endif
}

CASE_KERNEL(block_hybrid_barrier, bool late, Peer to, Span src, Arrives dst, Barrier barrier) {
#if HAS_FENCES
  const ncclGin gin(comm, context);
  putThenMeet(gin, late, to, src, dst, barrier, [&](SlowLeader block) {
    hybridSession(gin, barrier).sync(block, kBothWays, ncclGinFenceLevel::Put);
  });
#endif
}

// The late thread also gets, and the fence covers both on every context.
CASE_KERNEL(block_all_contexts_barrier, bool late, Peer to, Span src, Arrives dst, Arrives fetched,
            Barrier barrier) {
#if HAS_FENCES
  const ncclGin gin(comm, context);
  putThenMeet(gin, late, to, src, dst, barrier, [&](SlowLeader block) {
    if (isLast())
      gin.get(ncclTeamWorld(comm), to, src.window, src.offset, fetched.window, fetched.offset,
              src.bytes);
    ginSession(ncclGinAllContexts(comm), barrier)
        .sync(block, kBothWays, ncclGinFenceLevel::Put | ncclGinFenceLevel::Get);
  });
  fetched.check(ncclCoopCta());
#endif
}

CASE_KERNEL(any_barrier, bool late, Peer to, Span src, Arrives dst, Barrier barrier) {
#if HAS_FENCES && HAS_COOP_ANY
  const ncclGin gin(comm, context);
  putThenMeet(gin, late, to, src, dst, barrier, [&](SlowLeader) {
    const ncclCoopAny block = ncclCoopCta();
    ncclGinBarrierSession<ncclCoopAny> session(block, gin, ncclTeamTagRail(), barrier.index);
    session.sync(block, kBothWays, ncclGinFenceLevel::Put);
  });
#endif
}
