// A barrier of a thread or a warp. They get only the plain rail barrier, to bound the compile time.
#include <type_traits>

#include "barriers.h"

HANDLER(small_coop_barrier) {
  const Step& step = call.step;
  if (step.barrier != BarrierKind::Rail || step.form != Form::Plain || step.allContexts)
    return call.unsupported();
  call.together([&](auto coop) {
    if constexpr (!std::is_same_v<decltype(coop), ncclCoopCta>) {
      ncclGinBarrierSession<decltype(coop)> session(coop, call.gin(), ncclTeamTagRail(),
                                                    step.index);
      session.sync(coop, kBothWays, fenceOf(call));
    }
  });
}
