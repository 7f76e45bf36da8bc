// A session of the barrier over the network.
#include "barriers.h"

template <typename Contexts>
DEVICE void syncSession(const Call& call, Contexts contexts) {
  const ncclCoopCta block;
  withGinBarrier(call, [&](auto... which) {
    ncclGinBarrierSession<ncclCoopCta> session(block, contexts, which..., call.step.index);
    if (call.step.form == Form::Plain) return syncFenced<Form::Plain>(call, session);
    if (call.step.form == Form::Timed) return syncFenced<Form::Timed>(call, session);
    if (call.step.form == Form::DefaultFence) return syncFenced<Form::DefaultFence>(call, session);
    call.unsupported();
  });
}

HANDLER(gin_barrier) {
  if (!call.step.allContexts) return syncSession(call, call.gin());
#if HAS_FENCES
  syncSession(call, ncclGinAllContexts(call.kernelComm.comm));
#else
  call.unsupported();
#endif
}
