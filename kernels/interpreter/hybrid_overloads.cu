// The hybrid barrier of the world or the rail, as ncclBarrier or as its session's two halves.
#include "barriers.h"

HANDLER(hybrid_overloads) {
  [[maybe_unused]] const Step& step = call.step;
  [[maybe_unused]] const ncclCoopCta block;
  if (step.barrier != BarrierKind::Hybrid && step.barrier != BarrierKind::HybridRail)
    return call.unsupported();
#if HAS_HYBRID_BARRIER
  if (step.form == Form::Split) {
    HybridSession session = hybridSession(call);
    session.lsaBarrier().sync(block, kBothWays);
    session.ginBarrier().sync(block, kBothWays, fenceOf(call));
    return;
  }
#endif
#if HAS_FENCES
  if (step.barrier == BarrierKind::Hybrid)
    return ncclBarrier(block, ncclTeamTagWorld(), call.gin(), step.index, kBothWays, fenceOf(call));
  ncclBarrier(block, ncclTeamTagRail(), call.gin(), step.index, kBothWays, fenceOf(call));
#else
  call.unsupported();
#endif
}
