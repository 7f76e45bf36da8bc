// A putValue of another type, through ncclSymPtr, or with every optional argument.
#include "transfer.h"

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

HANDLER(put_value_overloads) {
  forEachTransfer(call, [](const Transfer& t) {
    const Step& step = t.step;
    withSignalInc(t, [&](auto signal) {
      if (isPlain(step)) return putValueOfAnyType(t, signal);
      t.together([&](auto coop) {
        if (step.form == Form::Typed && step.valueType == ValueType::U32) {
          t.gin().putValue(t.team(), step.peer, symPtrTo<uint32_t>(t.dst()),
                           valueOf<uint32_t>(step), signal, coop);
        } else if (step.form == Form::AllArguments && step.valueType == ValueType::U64) {
          putValueAs<uint64_t>(t, signal, coop, t.descriptor(), TRAILING_ARGUMENTS(step));
        } else {
          t.unsupported();
        }
      });
    });
  });
}
