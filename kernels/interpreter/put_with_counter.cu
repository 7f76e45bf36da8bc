// A put by one thread with a counter, and with any signal or none.
#include "transfer.h"

HANDLER(put_with_counter) {
  forEachTransfer(call, [](const Transfer& t) {
    const ncclGinCounter_t counter = t.step.counter.index;
    if (!t.step.weakCounter)
      return withSignalOrNone(
          t, [&](auto signal) { putBytes(t, signal, ncclGin_CounterInc{counter}); });
#if HAS_STRENGTHS
    if (t.step.cell.kind == CellKind::None)
      return putBytes(t, ncclGin_None{}, ncclGin_WeakCounterInc{counter});
#endif
    t.unsupported();
  });
}
