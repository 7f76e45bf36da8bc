// Turns a step's description of a signal into the library's action type.
#pragma once
#include "call.h"

// `Inc` and `Add` are the two types of one strength, and `where` names the cell as they do.
template <typename Inc, typename Add, typename Body, typename... Where>
DEVICE void withIncOrAdd(const Step& step, Body body, Where... where) {
  if (step.add) {
    body(Add{where..., step.value});
  } else {
    body(Inc{where...});
  }
}

template <typename Body>
DEVICE void withSignal(const Call& call, Body body) {
  const Step& step = call.step;
  if (step.cell.kind == CellKind::Signal) {
    const ncclGinSignal_t id = step.cell.index;
    if (step.strength == Strength::Default)
      return withIncOrAdd<ncclGin_SignalInc, ncclGin_SignalAdd>(step, body, id);
#if HAS_STRENGTHS
    if (step.strength == Strength::Strong)
      return withIncOrAdd<ncclGin_StrongSignalInc, ncclGin_StrongSignalAdd>(step, body, id);
    return withIncOrAdd<ncclGin_WeakSignalInc, ncclGin_WeakSignalAdd>(step, body, id);
#endif
  }
#if HAS_VA_SIGNALS
  if (step.cell.kind == CellKind::VaSignal) {
    const ncclWindow_t window = windowOf(step.cell.window);
    const size_t offset = step.cell.index;
    if (step.strength == Strength::Default)
      return withIncOrAdd<ncclGin_VASignalInc, ncclGin_VASignalAdd>(step, body, window, offset);
#if HAS_STRENGTHS
    if (step.strength == Strength::Strong)
      return withIncOrAdd<ncclGin_StrongVASignalInc, ncclGin_StrongVASignalAdd>(step, body, window,
                                                                                offset);
    return withIncOrAdd<ncclGin_WeakVASignalInc, ncclGin_WeakVASignalAdd>(step, body, window,
                                                                          offset);
#endif
  }
#endif
  call.unsupported();
}

template <typename Body>
DEVICE void withSignalOrNone(const Call& call, Body body) {
  if (call.step.cell.kind == CellKind::None) return body(ncclGin_None{});
  withSignal(call, body);
}

// Pairing every action with every overload and coop would take minutes to compile, so all but the
// plain calls by one thread carry this one action.
template <typename Body>
DEVICE void withSignalInc(const Call& call, Body body) {
  const Step& step = call.step;
  if (step.cell.kind != CellKind::Signal || step.add || step.strength != Strength::Default)
    return call.unsupported();
  body(ncclGin_SignalInc{ncclGinSignal_t(step.cell.index)});
}
