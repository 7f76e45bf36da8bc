// Signals, waits and tests.
#include "shmem_kernel.h"

DEVICE int codeOf(Comparison comparison) {
  constexpr int kCodes[] = {NVSHMEM_CMP_EQ, NVSHMEM_CMP_NE, NVSHMEM_CMP_GT,
                            NVSHMEM_CMP_LE, NVSHMEM_CMP_LT, NVSHMEM_CMP_GE};
  return kCodes[int(comparison)];
}

// Runs `BODY` with NVSHMEM's name for `type`, the type itself, and its unsigned kin's name and
// type.
#define WITH_WAIT_TYPE(type, BODY)                    \
  switch (type) {                                     \
    case ValueType::U16:                              \
      BODY(ushort, unsigned short, uint16, uint16_t); \
      break;                                          \
    case ValueType::I16:                              \
      BODY(short, short, uint16, uint16_t);           \
      break;                                          \
    case ValueType::U32:                              \
      BODY(uint32, uint32_t, uint32, uint32_t);       \
      break;                                          \
    case ValueType::I32:                              \
      BODY(int32, int32_t, uint32, uint32_t);         \
      break;                                          \
    case ValueType::U64:                              \
      BODY(uint64, uint64_t, uint64, uint64_t);       \
      break;                                          \
    default:                                          \
      BODY(int64, int64_t, uint64, uint64_t);         \
  }

// Each of `lanes` threads updates a signal of the next PE: its own, or one that they share.
SHMEM_KERNEL(signal_and_wait, bool late, uint32_t lanes, SignalOp op, uint64_t operand, Flags flags,
             Answer returned, Answer fetched, Peer next) {
  if (late) beLate();
  device::syncBlock();
  if (device::thread() < lanes) {
    nvshmemx_signal_op(flags.words + device::thread() % flags.count, operand, codeOf(op), next);
  }
  onFirstThread([&] {
    for (size_t i = 0; i < flags.count; i++) {
      flags.note(i);
      returned.give(nvshmem_signal_wait_until(flags.words + i, NVSHMEM_CMP_GE, flags.value));
      fetched.give(nvshmem_signal_fetch(flags.words + i));
    }
  });
}

// Gives the next PE's variable the value of `flag`, and waits until its own satisfies the
// comparison. A variable that is narrower than the flag is its low part.
SHMEM_KERNEL(wait_for_one, bool late, ValueType of, Comparison comparison, uint64_t value,
             Flags flag, Answer seen, Peer next) {
  if (device::thread() != 0) return;
  if (late) beLate();
#define WAIT(NAME, T, UNSIGNED_NAME, Unsigned)                                            \
  nvshmem_##UNSIGNED_NAME##_p(reinterpret_cast<Unsigned*>(flag.words), flag.value, next); \
  flag.note();                                                                            \
  nvshmem_##NAME##_wait_until(reinterpret_cast<T*>(flag.words), codeOf(comparison), value)
  WITH_WAIT_TYPE(of, WAIT)
  seen.give(device::loadRelaxed(flag.words));
}

// Tests each variable with each comparison, and writes a byte for each result.
SHMEM_KERNEL(test_each, ValueType of, Span variables, uint64_t value, Span results) {
  const uint32_t variable = device::thread() / 6;
  const int comparison = codeOf(Comparison(device::thread() % 6));
  if (device::thread() >= results.bytes) return;
#define TEST(NAME, T, UNSIGNED_NAME, Unsigned) \
  results.at[device::thread()] =               \
      nvshmem_##NAME##_test(variables.as<T>() + variable, comparison, value)
  WITH_WAIT_TYPE(of, TEST)
}

// Calls the wait or the test `NAME` on several words, in its plain form or with a value for each.
#define ON_WORDS(NAME, ...)                                                                 \
  (isVector ? nvshmem_uint64_##NAME##_vector(at, count, __VA_ARGS__, NVSHMEM_CMP_GE, least) \
            : nvshmem_uint64_##NAME(at, count, __VA_ARGS__, NVSHMEM_CMP_GE, *least))

// Sets the next PE's words to those of `updates` that are not 0. Then it waits for or tests its
// own, less those that `statuses` leaves out, if it has any. The result is whether all hold, the
// index of one that does, or a bit for each that does.
SHMEM_KERNEL(on_several, bool late, bool waits, Quorum quorum, bool isVector, Span words,
             Span updates, Span statuses, Span values, Answer result, Peer next) {
  if (device::thread() != 0) return;
  uint64_t *const at = words.as<uint64_t>(), *const least = values.as<uint64_t>();
  const int* const status = statuses.bytes > 0 ? statuses.as<int>() : nullptr;
  const size_t count = words.bytes / 8;
  if (late) beLate();
  for (size_t i = 0; i < count; i++) {
    const uint64_t update = updates.as<uint64_t>()[i];
    if (update != 0) nvshmemx_signal_op(at + i, update, NVSHMEM_SIGNAL_SET, next);
  }
  next.note();
  if (quorum == Quorum::All) {
    if (waits) ON_WORDS(wait_until_all, status);
    result.give(ON_WORDS(test_all, status));
  } else if (quorum == Quorum::Any) {
    result.give(waits ? ON_WORDS(wait_until_any, status) : ON_WORDS(test_any, status));
  } else {
    size_t indices[8] = {};
    const size_t found =
        waits ? ON_WORDS(wait_until_some, indices, status) : ON_WORDS(test_some, indices, status);
    uint64_t bits = 0;
    for (size_t i = 0; i < found && i < count; i++) bits += uint64_t{1} << indices[i] % 64;
    result.give(found <= count ? bits : UINT64_MAX);
  }
}
