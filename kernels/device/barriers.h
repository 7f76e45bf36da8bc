// The barrier step: every kind of session, and the functions that wrap one.
#pragma once
#include "call.h"

constexpr cuda::memory_order kBothWays = cuda::memory_order_acq_rel;

DEVICE ncclGinFenceLevel fenceOf(const Call& call) {
#if HAS_FENCES
  // clang-format off
  switch (call.step.fence) {
    case Fence::None: return ncclGinFenceLevel::None;
    case Fence::Put: return ncclGinFenceLevel::Put;
    case Fence::Get: return ncclGinFenceLevel::Get;
    default: return ncclGinFenceLevel::Put | ncclGinFenceLevel::Get;
  }
    // clang-format on
#else
  if (call.step.fence != Fence::None) call.unsupported();
  return ncclGinFenceLevel::Relaxed;
#endif
}

template <typename Group>
DEVICE_OUTLINED void syncLsa(const Call& call, Group coop, ncclLsaBarrierSession<Group>&& session) {
  const Step& step = call.step;
  if (step.form == Form::Plain) return void(session.sync(coop, kBothWays));
  if (step.form == Form::Split) {
    session.arrive(coop, cuda::memory_order_release);
    if (step.duration == 0) return void(session.wait(coop, kAcquire));
  }
#if HAS_TIMED_BARRIERS
  if (step.form == Form::Split) return call.giveTimed(session.wait(coop, kAcquire, step.duration));
  if (step.form == Form::Timed) return call.giveTimed(session.sync(coop, kBothWays, step.duration));
#endif
  call.unsupported();
}

template <typename Group, typename BarrierSession>
DEVICE_OUTLINED void syncFenced(const Call& call, Group coop, BarrierSession&& session) {
  const Step& step = call.step;
  if (step.form == Form::Plain) return void(session.sync(coop, kBothWays, fenceOf(call)));
#if HAS_TIMED_BARRIERS
  if (step.form == Form::Timed)
    return call.giveTimed(session.sync(coop, kBothWays, fenceOf(call), step.duration));
#endif
#if HAS_FENCES
  if (step.form == Form::DefaultFence) return void(session.sync(coop, kBothWays));
#endif
  call.unsupported();
}

// `which` is a context or all of them, then a team's tag, or a team and a handle.
template <typename... Which>
DEVICE_OUTLINED void ginBarrier(const Call& call, Which... which) {
  const ncclCoopCta block;
#if HAS_FENCES
  if (call.step.form == Form::Function)
    return ncclGinBarrier(block, which..., call.step.index, kBothWays, fenceOf(call));
#endif
  syncFenced(call, block, ncclGinBarrierSession<ncclCoopCta>(block, which..., call.step.index));
}

template <typename Contexts>
DEVICE void ginBarrierOn(const Call& call, Contexts contexts) {
  const KernelComm& kernelComm = call.kernelComm;
  const ncclTeam world = ncclTeamWorld(kernelComm.comm);
  if (call.step.barrier == BarrierKind::Rail) return ginBarrier(call, contexts, ncclTeamTagRail());
  if (call.step.barrier == BarrierKind::OwnWorld)
    return ginBarrier(call, contexts, world, kernelComm.ownWorldBarrier);
#if HAS_WORLD_BARRIER
  ginBarrier(call, contexts, ncclTeamTagWorld());
#else
  ginBarrier(call, contexts, world, kernelComm.fallbackWorldBarrier);
#endif
}

#if HAS_HYBRID_BARRIER

using HybridSession = ncclBarrierSession<ncclCoopCta>;

template <typename Tag>
DEVICE_OUTLINED void hybridBarrierOn(const Call& call, Tag tag) {
  const ncclCoopCta block;
#if HAS_FENCES
  if (call.step.form == Form::Function)
    return ncclBarrier(block, tag, call.gin(), call.step.index, kBothWays, fenceOf(call));
#endif
  if (call.step.form != Form::Split)
    return syncFenced(call, block, HybridSession(block, tag, call.gin(), call.step.index));
  HybridSession session(block, tag, call.gin(), call.step.index);
  session.lsaBarrier().sync(block, kBothWays);
  session.ginBarrier().sync(block, kBothWays, fenceOf(call));
}

DEVICE void hybridBarrier(const Call& call) {
  const Step& step = call.step;
  const ncclDevComm& comm = call.kernelComm.comm;
  const ncclCoopCta block;
  if (step.barrier == BarrierKind::Hybrid) return hybridBarrierOn(call, ncclTeamTagWorld());
  if (step.barrier == BarrierKind::HybridRail) return hybridBarrierOn(call, ncclTeamTagRail());
  if (step.barrier == BarrierKind::HybridLsa)
    return syncFenced(call, block, HybridSession(block, ncclTeamTagLsa(), comm, step.index));
  syncFenced(
      call, block,
      HybridSession(block, ncclTeamLsa(comm), ncclTeamRail(comm), call.gin(),
                    call.kernelComm.ownLsaBarrier, call.kernelComm.ownRailBarrier, step.index));
}

#else

DEVICE void hybridBarrier(const Call& call) { call.unsupported(); }

#endif

// Smaller coops than the block get the two basic barriers only, to bound the compile time.
template <typename Group>
DEVICE void basicBarrier(const Call& call, Group coop) {
  const Step& step = call.step;
  if (step.barrier == BarrierKind::Lsa) {
    syncLsa(call, coop,
            ncclLsaBarrierSession<Group>(coop, call.kernelComm.comm, ncclTeamTagLsa(), step.index));
  } else if (step.barrier == BarrierKind::Rail && step.form == Form::Plain && !step.allContexts) {
    ncclGinBarrierSession<Group> session(coop, call.gin(), ncclTeamTagRail(), step.index);
    session.sync(coop, kBothWays, fenceOf(call));
  } else {
    call.unsupported();
  }
}

DEVICE_OUTLINED void barrier(const Call& call) {
  const Step& step = call.step;
  const KernelComm& kernelComm = call.kernelComm;
  const ncclDevComm& comm = kernelComm.comm;
  const ncclCoopCta block;
  if (step.coop != Coop::Block || step.barrier == BarrierKind::Lsa)
    return call.together([&](auto coop) { basicBarrier(call, coop); });
  switch (step.barrier) {
    case BarrierKind::OwnLsa:
      return syncLsa(call, block,
                     ncclLsaBarrierSession<ncclCoopCta>(block, comm, ncclTeamLsa(comm),
                                                        kernelComm.ownLsaBarrier, step.index));
    case BarrierKind::Hybrid:
    case BarrierKind::HybridRail:
    case BarrierKind::HybridLsa:
    case BarrierKind::OwnHybrid:
      return hybridBarrier(call);
    default:
      if (!step.allContexts) return ginBarrierOn(call, call.gin());
#if HAS_FENCES
      ginBarrierOn(call, ncclGinAllContexts(comm));
#else
      call.unsupported();
#endif
  }
}
