// Asking for the completion of the requests to one peer, and waiting for it.
#include "call.h"

#if HAS_GET

DEVICE_OUTLINED void flushAsync(const Call& call) {
  const Step& step = call.step;
  ncclGinRequest_t* request = &call.scratch.requests[step.index];
  call.together([&](auto coop) {
    if (step.form == Form::Plain)
      return call.gin().flushAsync(call.team(), step.peer, request, coop);
#if HAS_STRENGTHS
    call.gin().flushAsync(call.team(), step.peer, request, coop, step.optFlags, call.descriptor());
#else
    call.unsupported();
#endif
  });
}

DEVICE_OUTLINED void waitRequest(const Call& call) {
  const Step& step = call.step;
  ncclGinRequest_t& request = call.scratch.requests[step.index];
  call.together([&](auto coop) {
    if (step.form == Form::Plain) return void(call.gin().wait(request, coop));
    if (step.form == Form::AllArguments)
      return void(call.gin().wait(request, coop, call.descriptor(), kAcquire));
#if HAS_TIMED_WAITS
    call.giveTimed(call.gin().wait(request, coop, ncclGin_None{}, kAcquire, step.duration));
#else
    call.unsupported();
#endif
  });
}

#endif

HANDLER(request) {
#if HAS_GET
  call.step.code == Code::FlushAsync ? flushAsync(call) : waitRequest(call);
#else
  call.unsupported();
#endif
}
