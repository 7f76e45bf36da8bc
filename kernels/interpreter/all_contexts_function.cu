// ncclGinBarrier on all contexts.
#include "barriers.h"

HANDLER(all_contexts_function) {
#if HAS_FENCES
  withGinBarrier(call, [&](auto... which) {
    ncclGinBarrier(ncclCoopCta(), ncclGinAllContexts(call.kernelComm.comm), which...,
                   call.step.index, kBothWays, fenceOf(call));
  });
#else
  call.unsupported();
#endif
}
