// What the steps that send have in common: put, putValue, signal and get.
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
