// What the handlers of barriers have in common.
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

template <Form form, typename BarrierSession>
DEVICE_OUTLINED void syncFenced(const Call& call, BarrierSession& session) {
  const ncclCoopCta block;
  if constexpr (form == Form::Plain) return void(session.sync(block, kBothWays, fenceOf(call)));
#if HAS_TIMED_BARRIERS
  if constexpr (form == Form::Timed)
    return call.giveTimed(session.sync(block, kBothWays, fenceOf(call), call.step.duration));
#endif
#if HAS_FENCES
  if constexpr (form == Form::DefaultFence) return void(session.sync(block, kBothWays));
#endif
  call.unsupported();
}

// Calls `body` with the arguments that name the step's GIN barrier: a team's tag, or a team and a
// handle.
template <typename Body>
DEVICE void withGinBarrier(const Call& call, Body body) {
  const KernelComm& kernelComm = call.kernelComm;
  const ncclTeam world = ncclTeamWorld(kernelComm.comm);
  if (call.step.barrier == BarrierKind::Rail) return body(ncclTeamTagRail());
  if (call.step.barrier == BarrierKind::OwnWorld) return body(world, kernelComm.ownWorldBarrier);
#if HAS_WORLD_BARRIER
  body(ncclTeamTagWorld());
#else
  body(world, kernelComm.fallbackWorldBarrier);
#endif
}

#if HAS_HYBRID_BARRIER

using HybridSession = ncclBarrierSession<ncclCoopCta>;

DEVICE HybridSession hybridSession(const Call& call) {
  const KernelComm& kernelComm = call.kernelComm;
  const ncclDevComm& comm = kernelComm.comm;
  const ncclCoopCta block;
  const uint32_t index = call.step.index;
  switch (call.step.barrier) {
    case BarrierKind::Hybrid:
      return HybridSession(block, ncclTeamTagWorld(), call.gin(), index);
    case BarrierKind::HybridRail:
      return HybridSession(block, ncclTeamTagRail(), call.gin(), index);
    case BarrierKind::HybridLsa:
      return HybridSession(block, ncclTeamTagLsa(), comm, index);
    default:
      return HybridSession(block, ncclTeamLsa(comm), ncclTeamRail(comm), call.gin(),
                           kernelComm.ownLsaBarrier, kernelComm.ownRailBarrier, index);
  }
}

template <Form form>
DEVICE void syncHybrid(const Call& call) {
  HybridSession session = hybridSession(call);
  syncFenced<form>(call, session);
}

#else

template <Form>
DEVICE void syncHybrid(const Call& call) {
  call.unsupported();
}

#endif
