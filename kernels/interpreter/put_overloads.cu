// A put by a warp or a block, through ncclSymPtr, or with every optional argument.
#include "transfer.h"

HANDLER(put_overloads) {
  forEachTransfer(call, [](const Transfer& t) {
    const Step& step = t.step;
    if (step.counter.kind != CellKind::None) return t.unsupported();
    withSignalInc(t, [&](auto signal) {
      t.together([&](auto coop) {
        if (step.form == Form::Typed) {
          t.gin().put(t.team(), step.peer, symPtrTo<float>(t.dst()), symPtrTo<float>(t.src()),
                      step.bytes / sizeof(float), signal, ncclGin_None{}, coop);
        } else if (step.form == Form::AllArguments) {
          putBytes(t, signal, ncclGin_None{}, coop, t.descriptor(),
                   TRAILING_ARGUMENTS(step) SEGMENT_ARGUMENT);
        } else {
          putBytes(t, signal, ncclGin_None{}, coop);
        }
      });
    });
  });
}
