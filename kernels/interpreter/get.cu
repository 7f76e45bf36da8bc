// A get, in every form.
#include "transfer.h"

#if HAS_GET
template <typename... Optional>
DEVICE_OUTLINED void getBytes(const Transfer& t, Optional... optional) {
  t.gin().get(t.team(), t.step.peer, windowOf(t.src().window), t.src().offset,
              windowOf(t.dst().window), t.dst().offset, t.step.bytes, optional...);
}
#endif

HANDLER(get) {
#if HAS_GET
  forEachTransfer(call, [](const Transfer& t) {
    if (isPlain(t.step)) return getBytes(t);
    t.together([&](auto coop) {
      if (t.step.form == Form::Plain) return getBytes(t, coop);
      getBytes(t, coop, t.descriptor(), t.step.optFlags SEGMENT_ARGUMENT);
    });
  });
#else
  call.unsupported();
#endif
}
