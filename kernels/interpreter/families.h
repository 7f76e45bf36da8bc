// Which file carries out which step.
//
// Each call of the library expands to thousands of instructions. So the interpreter is compiled in
// families, each a file of that name, side by side and only those that the cases need.
#pragma once
#include "call.h"

// The slowest to compile come first, and are started first.
#define EACH_FAMILY(X)                                                                           \
  X(gin_barrier)                                                                                 \
  X(hybrid_overloads)                                                                            \
  X(put_with_counter) X(gin_barrier_function) X(hybrid_barrier) X(hybrid_timed_barrier)          \
      X(hybrid_default_fence) X(signal) X(put) X(flush) X(put_value_overloads) X(put_overloads)  \
          X(small_coop_barrier) X(all_contexts_function) X(request) X(put_value) X(cells) X(get) \
              X(heap) X(channel) X(lsa_barrier) X(memory)

#define ENUMERATE(name) name,
enum class Family { EACH_FAMILY(ENUMERATE) };

#define DECLARE(name) FAMILY(name);
EACH_FAMILY(DECLARE)

DEVICE Family familyOfBarrier(const Step& step) {
  const BarrierKind kind = step.barrier;
  if (kind == BarrierKind::Lsa || kind == BarrierKind::OwnLsa) return Family::lsa_barrier;
  if (step.coop != Coop::Block) return Family::small_coop_barrier;
  const bool isFunction = step.form == Form::Function;
  if (kind != BarrierKind::Rail && kind != BarrierKind::World && kind != BarrierKind::OwnWorld) {
    if (step.form == Form::Timed) return Family::hybrid_timed_barrier;
    if (step.form == Form::DefaultFence) return Family::hybrid_default_fence;
    return step.form == Form::Plain ? Family::hybrid_barrier : Family::hybrid_overloads;
  }
  if (!isFunction) return Family::gin_barrier;
  return step.allContexts ? Family::all_contexts_function : Family::gin_barrier_function;
}

DEVICE Family familyOf(const Step& step) {
  // clang-format off
  switch (step.code) {
    case Code::Put:
      if (!isPlain(step)) return Family::put_overloads;
      return step.counter.kind == CellKind::None ? Family::put : Family::put_with_counter;
    case Code::PutValue:
      if (!isPlain(step) || step.valueType != ValueType::U64) return Family::put_value_overloads;
      return Family::put_value;
    case Code::Signal: return Family::signal;
    case Code::Get: return Family::get;
    case Code::Flush: return Family::flush;
    case Code::FlushAsync: case Code::WaitRequest: return Family::request;
    case Code::Barrier: return familyOfBarrier(step);
    case Code::Fill: case Code::Verify: case Code::Store: case Code::Delay: case Code::Query:
      return Family::memory;
    case Code::Allocate: case Code::Free: case Code::CountSmall: case Code::CountLarge: case Code::Trim:
      return Family::heap;
    case Code::Atomic: case Code::GetScalar: case Code::Order: case Code::Quiet: case Code::MakeVisible:
    case Code::Exit:
      return Family::channel;
    default: return Family::cells;
  }
  // clang-format on
}

#define DISPATCH(name) \
  case Family::name:   \
    return name##_family(call);

DEVICE_OUTLINED void perform(const Call& call) {
  switch (familyOf(call.step)) { EACH_FAMILY(DISPATCH) }
}
