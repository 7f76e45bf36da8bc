// Atomics. Thread `i` takes operand `i` and cell `i`, or the only cell, and keeps what it fetches.
#include "shmem_kernel.h"

// Gives `VERB`'s result, or 0 for the form that does not fetch.
#define EITHER(NAME, VERB, ...)                                     \
  (fetches ? nvshmem_##NAME##_atomic_fetch##VERB(cell, __VA_ARGS__) \
           : (nvshmem_##NAME##_atomic##VERB(cell, __VA_ARGS__), 0))

#define DEFINE_APPLY(NAME, T)                                                                \
  DEVICE T apply_##NAME(T* cell, AtomicOp op, bool fetches, T operand, T expected, int pe) { \
    if (op == AtomicOp::Add) return EITHER(NAME, _add, operand, pe);                         \
    if (op == AtomicOp::Increment) return EITHER(NAME, _inc, pe);                            \
    if (op == AtomicOp::And) return EITHER(NAME, _and, operand, pe);                         \
    if (op == AtomicOp::Or) return EITHER(NAME, _or, operand, pe);                           \
    if (op == AtomicOp::Xor) return EITHER(NAME, _xor, operand, pe);                         \
    if (op == AtomicOp::CompareSwap) {                                                       \
      return nvshmem_##NAME##_atomic_compare_swap(cell, expected, operand, pe);              \
    }                                                                                        \
    if (fetches) return nvshmem_##NAME##_atomic_swap(cell, operand, pe);                     \
    nvshmem_##NAME##_atomic_set(cell, operand, pe);                                          \
    return 0;                                                                                \
  }

DEFINE_APPLY(uint32, uint32_t)
DEFINE_APPLY(int32, int32_t)
DEFINE_APPLY(uint64, uint64_t)
DEFINE_APPLY(ulong, unsigned long)

#define APPLY(NAME, T)                                                                      \
  fetched.as<T>()[i] = apply_##NAME(cells.as<T>() + i % (cells.bytes / width), op, fetches, \
                                    operands.as<T>()[i], expected, pe)

// With `otherType` it uses `int32` and `ulong`, which a library defines apart from the usual two.
SHMEM_KERNEL(apply_atomics, AtomicOp op, bool fetches, uint32_t width, bool otherType, Span cells,
             Span operands, uint64_t expected, Span fetched, Peer pe) {
  const uint32_t i = device::thread();
  if (i == 0) pe.note();
  device::syncWarp();
  if (i >= operands.bytes / width) return;
  if (width == 4 && !otherType) APPLY(uint32, uint32_t);
  if (width == 4 && otherType) APPLY(int32, int32_t);
  if (width == 8 && !otherType) APPLY(uint64, uint64_t);
  if (width == 8 && otherType) APPLY(ulong, unsigned long);
}

// Fetches each cell, swaps the first operand in, and sets the second.
#define EXCHANGE(NAME, T)                                                         \
  {                                                                               \
    T *const cell = cells.as<T>() + i, *const results = fetched.as<T>() + 2 * i;  \
    results[0] = nvshmem_##NAME##_atomic_fetch(cell, pe);                         \
    nvshmem_quiet();                                                              \
    results[1] = nvshmem_##NAME##_atomic_swap(cell, operands.as<T>()[2 * i], pe); \
    nvshmem_quiet();                                                              \
    nvshmem_##NAME##_atomic_set(cell, operands.as<T>()[2 * i + 1], pe);           \
  }

SHMEM_KERNEL(exchange_atomically, ValueType of, uint32_t count, Span cells, Span operands,
             Span fetched, Peer pe) {
  const uint32_t i = device::thread();
  if (i >= count) return;
  pe.note();
  if (of == ValueType::U32) EXCHANGE(uint32, uint32_t)
  if (of == ValueType::U64) EXCHANGE(uint64, uint64_t)
  if (of == ValueType::F32) EXCHANGE(float, float)
  if (of == ValueType::F64) EXCHANGE(double, double)
}
