// Steps that send: put, putValue, signal and get, and the calls that complete them.
#pragma once
#include <string.h>

#include "actions.h"

// The optional arguments after the descriptor: nothing released yet, the widest scope required.
#if HAS_OPT_FLAGS
#define TRAILING_ARGUMENTS(step) cuda::thread_scope_thread, cuda::thread_scope_system, step.optFlags
#else
#define TRAILING_ARGUMENTS(step) cuda::thread_scope_thread, cuda::thread_scope_system
#endif
#if HAS_STRENGTHS
#define SEGMENT_ARGUMENT , ncclGin_SegmentDevice()
#else
#define SEGMENT_ARGUMENT
#endif

// One of a step's lanes x repeats calls.
struct Transfer : Call {
  uint64_t shift;

  DEVICE Place dst() const { return {step.dst.window, step.dst.offset + shift}; }
  DEVICE Place src() const { return {step.src.window, step.src.offset + shift}; }
  DEVICE bool plain() const { return step.form == Form::Plain && step.coop == Coop::Thread; }
};

template <typename Body>
DEVICE void forEachTransfer(const Call& call, Body body) {
  const Step& step = call.step;
  if (!HAS_OPT_FLAGS && step.optFlags != 0) return call.unsupported();
  const uint64_t lane = step.coop == Coop::Thread ? device::thread() : 0;
  if (lane >= step.lanes) return;
  for (uint32_t i = 0; i < step.repeats; i++) {
    body(Transfer{call, (lane * step.repeats + i) * step.stride});
  }
}

template <typename... Optional>
DEVICE_OUTLINED void putBytes(const Transfer& t, Optional... optional) {
  t.gin().put(t.team(), t.step.peer, windowOf(t.dst().window), t.dst().offset,
              windowOf(t.src().window), t.src().offset, t.step.bytes, optional...);
}

DEVICE void putPlain(const Transfer& t) {
  const Step& step = t.step;
  const ncclGinCounter_t counter = step.counter.index;
  if (step.weakCounter) {
#if HAS_STRENGTHS
    if (step.cell.kind == CellKind::None)
      return putBytes(t, ncclGin_None{}, ncclGin_WeakCounterInc{counter});
#endif
    t.unsupported();
  } else if (step.counter.kind == CellKind::Counter) {
    withSignalOrNone(t, [&](auto signal) { putBytes(t, signal, ncclGin_CounterInc{counter}); });
  } else if (step.cell.kind == CellKind::None) {
    putBytes(t);
  } else {
    withSignal(t, [&](auto signal) { putBytes(t, signal); });
  }
}

DEVICE_OUTLINED void put(const Transfer& t) {
  const Step& step = t.step;
  if (t.plain()) return putPlain(t);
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
}

template <typename T>
DEVICE T valueOf(const Step& step) {
  T value;
  memcpy(&value, &step.content.key, sizeof value);
  return value;
}

template <typename T, typename... Optional>
DEVICE_OUTLINED void putValueAs(const Transfer& t, Optional... optional) {
  t.gin().putValue(t.team(), t.step.peer, windowOf(t.dst().window), t.dst().offset,
                   valueOf<T>(t.step), optional...);
}

DEVICE void putValueOfAnyType(const Transfer& t, ncclGin_SignalInc signal) {
  switch (t.step.valueType) {
    // clang-format off
    case ValueType::U8: return putValueAs<uint8_t>(t, signal);
    case ValueType::I8: return putValueAs<int8_t>(t, signal);
    case ValueType::U16: return putValueAs<uint16_t>(t, signal);
    case ValueType::I16: return putValueAs<int16_t>(t, signal);
    case ValueType::U32: return putValueAs<uint32_t>(t, signal);
    case ValueType::I32: return putValueAs<int32_t>(t, signal);
    case ValueType::I64: return putValueAs<int64_t>(t, signal);
    case ValueType::F32: return putValueAs<float>(t, signal);
    case ValueType::F64: return putValueAs<double>(t, signal);
    default: return t.unsupported();
      // clang-format on
  }
}

DEVICE_OUTLINED void putValue(const Transfer& t) {
  const Step& step = t.step;
  const bool wide = step.valueType == ValueType::U64;
  if (t.plain() && wide) {
    if (step.cell.kind == CellKind::None) return putValueAs<uint64_t>(t);
    return withSignal(t, [&](auto signal) { putValueAs<uint64_t>(t, signal); });
  }
  withSignalInc(t, [&](auto signal) {
    if (t.plain()) return putValueOfAnyType(t, signal);
    t.together([&](auto coop) {
      if (step.form == Form::Typed && step.valueType == ValueType::U32) {
        t.gin().putValue(t.team(), step.peer, symPtrTo<uint32_t>(t.dst()), valueOf<uint32_t>(step),
                         signal, coop);
      } else if (step.form == Form::AllArguments && wide) {
        putValueAs<uint64_t>(t, signal, coop, t.descriptor(), TRAILING_ARGUMENTS(step));
      } else {
        t.unsupported();
      }
    });
  });
}

template <typename... Arguments>
DEVICE_OUTLINED void signalWith(const Transfer& t, Arguments... arguments) {
  t.gin().signal(t.team(), t.step.peer, arguments...);
}

DEVICE_OUTLINED void sendSignal(const Transfer& t) {
  if (t.plain()) return withSignal(t, [&](auto signal) { signalWith(t, signal); });
  if (t.step.form != Form::AllArguments) return t.unsupported();
  withSignalInc(t, [&](auto signal) {
    t.together([&](auto coop) {
      signalWith(t, signal, coop, t.descriptor(), TRAILING_ARGUMENTS(t.step));
    });
  });
}

DEVICE_OUTLINED void flush(const Call& call) {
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

#if HAS_GET

template <typename... Optional>
DEVICE_OUTLINED void getBytes(const Transfer& t, Optional... optional) {
  t.gin().get(t.team(), t.step.peer, windowOf(t.src().window), t.src().offset,
              windowOf(t.dst().window), t.dst().offset, t.step.bytes, optional...);
}

DEVICE_OUTLINED void get(const Transfer& t) {
  if (t.plain()) return getBytes(t);
  t.together([&](auto coop) {
    if (t.step.form == Form::Plain) return getBytes(t, coop);
    getBytes(t, coop, t.descriptor(), t.step.optFlags SEGMENT_ARGUMENT);
  });
}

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

#else

DEVICE void get(const Transfer& t) { t.unsupported(); }
DEVICE void flushAsync(const Call& call) { call.unsupported(); }
DEVICE void waitRequest(const Call& call) { call.unsupported(); }

#endif
