// ncclGinBarrier on one context.
#include "barriers.h"

HANDLER(gin_barrier_function) {
#if HAS_FENCES
  withGinBarrier(call, [&](auto... which) {
    ncclGinBarrier(ncclCoopCta(), call.gin(), which..., call.step.index, kBothWays, fenceOf(call));
  });
#else
  call.unsupported();
#endif
}
