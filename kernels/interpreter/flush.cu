// A flush, in every form.
#include "call.h"

HANDLER(flush) {
  call.together([&](auto coop) {
    if (call.step.form == Form::Plain) return void(call.gin().flush(coop));
#if HAS_STRENGTHS
    if (call.step.form == Form::AllArguments)
      return void(call.gin().flush(coop, kAcquire, call.descriptor()));
#endif
#if HAS_TIMED_WAITS
    if (call.step.form == Form::Timed)
      return call.giveTimed(call.gin().flush(coop, kAcquire, ncclGin_None{}, call.step.duration));
#endif
    call.unsupported();
  });
}
