// A putValue of 64 bits by one thread, with any signal or none.
#include "transfer.h"

HANDLER(put_value) {
  forEachTransfer(call, [](const Transfer& t) {
    if (t.step.cell.kind == CellKind::None) return putValueAs<uint64_t>(t);
    withSignal(t, [&](auto signal) { putValueAs<uint64_t>(t, signal); });
  });
}
