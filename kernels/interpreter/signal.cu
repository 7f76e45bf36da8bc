// A signal with no payload.
#include "transfer.h"

template <typename... Arguments>
DEVICE_OUTLINED void signalWith(const Transfer& t, Arguments... arguments) {
  t.gin().signal(t.team(), t.step.peer, arguments...);
}

HANDLER(signal) {
  forEachTransfer(call, [](const Transfer& t) {
    if (isPlain(t.step)) return withSignal(t, [&](auto signal) { signalWith(t, signal); });
    if (t.step.form != Form::AllArguments) return t.unsupported();
    withSignalInc(t, [&](auto signal) {
      t.together([&](auto coop) {
        signalWith(t, signal, coop, t.descriptor(), TRAILING_ARGUMENTS(t.step));
      });
    });
  });
}
