// The kernels that come between the calls on a stream.
#include "shmem_kernel.h"

SHMEM_KERNEL(fill_span, bool late, Written span) {
  if (late) beLate();
  span.fill(Coop::Block);
}

SHMEM_KERNEL(check_span, Arrives span) { span.check(Coop::Block); }

// A whole exchange in one kernel, for a graph that has nothing else.
SHMEM_KERNEL(exchange, Written src, Arrives dst, Flags flag, Peer next) {
  src.fill(Coop::Block);
  device::syncBlock();
  next.note();
  nvshmemx_putmem_signal_block(dst.at, src.at, dst.bytes, flag.words, flag.value,
                               NVSHMEM_SIGNAL_SET, next);
  awaitFlag(flag);
  dst.check(Coop::Block);
}
