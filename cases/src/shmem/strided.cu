// The strided put and get.
#include "shmem_kernel.h"

#define STRIDED(NAME, T)                                                                       \
  (isPut ? CALL_BY(by, NAME##_iput, dst.as<T>(), src.as<T>(), dstStride, srcStride, count, pe) \
         : CALL_BY(by, NAME##_iget, dst.as<T>(), src.as<T>(), dstStride, srcStride, count, pe))

SHMEM_KERNEL(move_strided, bool isPut, Coop by, uint32_t width, Span src, uint32_t srcStride,
             Span dst, uint32_t dstStride, uint32_t count, Peer pe) {
  if (Group(by).index != 0) return;
  pe.note();
  if (width == 1) STRIDED(uint8, uint8_t);
  if (width == 2) STRIDED(uint16, uint16_t);
  if (width == 4) STRIDED(uint32, uint32_t);
  if (width == 8) STRIDED(uint64, uint64_t);
}
