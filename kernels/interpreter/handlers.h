// Which handler carries out which step. Each is in a file of its name.
//
// A call of the library expands to thousands of instructions. So the handlers are compiled apart,
// in the families of src/family.rs, side by side and only those that the cases need.
#pragma once
#include "call.h"

// clang-format off
#define EACH_HANDLER(X)                                                                      \
  X(gin_barrier) X(hybrid_overloads) X(put_with_counter) X(gin_barrier_function)             \
  X(hybrid_barrier) X(hybrid_timed_barrier) X(hybrid_default_fence) X(signal) X(put) X(flush) \
  X(put_value_overloads) X(put_overloads) X(small_coop_barrier) X(all_contexts_function)     \
  X(request) X(put_value) X(cells) X(get) X(heap) X(lsa_barrier) X(memory)
// clang-format on

#define ENUMERATE(name) name,
enum class Handler { EACH_HANDLER(ENUMERATE) };

#define DECLARE(name) HANDLER(name);
EACH_HANDLER(DECLARE)

DEVICE Handler handlerOfBarrier(const Step& step) {
  const BarrierKind kind = step.barrier;
  if (kind == BarrierKind::Lsa || kind == BarrierKind::OwnLsa) return Handler::lsa_barrier;
  if (step.coop != Coop::Block) return Handler::small_coop_barrier;
  const bool isFunction = step.form == Form::Function;
  if (kind != BarrierKind::Rail && kind != BarrierKind::World && kind != BarrierKind::OwnWorld) {
    if (step.form == Form::Timed) return Handler::hybrid_timed_barrier;
    if (step.form == Form::DefaultFence) return Handler::hybrid_default_fence;
    return step.form == Form::Plain ? Handler::hybrid_barrier : Handler::hybrid_overloads;
  }
  if (!isFunction) return Handler::gin_barrier;
  return step.allContexts ? Handler::all_contexts_function : Handler::gin_barrier_function;
}

DEVICE Handler handlerOf(const Step& step) {
  // clang-format off
  switch (step.code) {
    case Code::Put:
      if (!isPlain(step)) return Handler::put_overloads;
      return step.counter.kind == CellKind::None ? Handler::put : Handler::put_with_counter;
    case Code::PutValue:
      if (!isPlain(step) || step.valueType != ValueType::U64) return Handler::put_value_overloads;
      return Handler::put_value;
    case Code::Signal: return Handler::signal;
    case Code::Get: return Handler::get;
    case Code::Flush: return Handler::flush;
    case Code::FlushAsync: case Code::WaitRequest: return Handler::request;
    case Code::Barrier: return handlerOfBarrier(step);
    case Code::Fill: case Code::Verify: case Code::Store: case Code::Delay: case Code::Query:
      return Handler::memory;
    case Code::Allocate: case Code::Free: case Code::CountSmall: case Code::CountLarge: case Code::Trim:
      return Handler::heap;
    default: return Handler::cells;
  }
  // clang-format on
}

#define DISPATCH(name) \
  case Handler::name:  \
    return name##_handler(call);

DEVICE_OUTLINED void perform(const Call& call) {
  switch (handlerOf(call.step)) { EACH_HANDLER(DISPATCH) }
}
