// `p` and `g`, for a list of pieces that are each one scalar.
#include "shmem_kernel.h"

// Runs `BODY` with NVSHMEM's name for `type`, and the type itself. `int8`'s calls do not link,
// since the device library lacks them for a `signed char`.
#define WITH_TYPE(type, BODY) \
  switch (type) {             \
    case ValueType::U8:       \
      BODY(uint8, uint8_t);   \
      break;                  \
    case ValueType::I8:       \
      BODY(char, char);       \
      break;                  \
    case ValueType::U16:      \
      BODY(uint16, uint16_t); \
      break;                  \
    case ValueType::I16:      \
      BODY(int16, int16_t);   \
      break;                  \
    case ValueType::U32:      \
      BODY(uint32, uint32_t); \
      break;                  \
    case ValueType::I32:      \
      BODY(int32, int32_t);   \
      break;                  \
    case ValueType::U64:      \
      BODY(uint64, uint64_t); \
      break;                  \
    case ValueType::I64:      \
      BODY(int64, int64_t);   \
      break;                  \
    case ValueType::F32:      \
      BODY(float, float);     \
      break;                  \
    case ValueType::F64:      \
      BODY(double, double);   \
      break;                  \
  }

SHMEM_KERNEL(put_scalars, Pieces pieces, ValueType of, Span src, Span dst) {
  pieces.deal(Coop::Thread, [&](Piece piece, size_t) {
#define PUT(NAME, T) nvshmem_##NAME##_p(dst.as<T>(piece.offset), *src.as<T>(piece.offset), piece.pe)
    WITH_TYPE(of, PUT)
  });
}

SHMEM_KERNEL(get_scalars, Pieces pieces, ValueType of, Span src, Span dst) {
  pieces.deal(Coop::Thread, [&](Piece piece, size_t) {
#define GET(NAME, T) \
  *dst.as<T>(piece.offset) = nvshmem_##NAME##_g(src.as<T>(piece.offset), piece.pe)
    WITH_TYPE(of, GET)
  });
}

// The first `lanes` threads put every word of `src`, last first, so that no two puts can be
// combined.
SHMEM_KERNEL(flood, uint32_t lanes, Span src, Span dst, Peer next) {
  if (device::thread() == 0) next.note();
  if (device::thread() >= lanes) return;
  for (int64_t word = int64_t(src.bytes / 8) - 1 - device::thread(); word >= 0; word -= lanes) {
    nvshmem_uint64_p(dst.as<uint64_t>() + word, src.as<uint64_t>()[word], next);
  }
}
