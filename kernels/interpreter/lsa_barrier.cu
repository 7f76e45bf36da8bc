// The barrier within a node.
#include "barriers.h"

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

HANDLER(lsa_barrier) {
  const Step& step = call.step;
  const ncclDevComm& comm = call.kernelComm.comm;
  if (step.barrier == BarrierKind::Lsa) {
    return call.together([&](auto coop) {
      syncLsa(call, coop,
              ncclLsaBarrierSession<decltype(coop)>(coop, comm, ncclTeamTagLsa(), step.index));
    });
  }
  if (step.coop != Coop::Block) return call.unsupported();
  const ncclCoopCta block;
  syncLsa(call, block,
          ncclLsaBarrierSession<ncclCoopCta>(block, comm, ncclTeamLsa(comm),
                                             call.kernelComm.ownLsaBarrier, step.index));
}
