// A put by one thread, with any signal or none.
#include "transfer.h"

HANDLER(put) {
  forEachTransfer(call, [](const Transfer& t) {
    if (t.step.cell.kind == CellKind::None) return putBytes(t);
    withSignal(t, [&](auto signal) { putBytes(t, signal); });
  });
}
