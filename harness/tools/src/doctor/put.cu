// The doctor's put, in NVSHMEM's API.
#include "shmem_kernel.h"

SHMEM_KERNEL(put_with_signal, Span src, Arrives dst, Flags flag, Peer next) {
  next.note();
  nvshmemx_putmem_signal_block(dst.at, src.at, dst.bytes, flag.words, flag.value,
                               NVSHMEM_SIGNAL_ADD, next);
  awaitFlag(flag);
  dst.check(Coop::Block);
}
