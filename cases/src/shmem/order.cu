// What a fence and a quiet order.
#include "shmem_kernel.h"

DEVICE void keep(Order order) { order == Order::Fence ? nvshmem_fence() : nvshmem_quiet(); }

// One block writes the pieces and then a flag, with nothing but `order` between. Another block
// checks them as soon as it sees the flag. With `byAll` every thread writes, and they meet before
// the first one goes on.
template <typename Write>
DEVICE void writeThenFlag(bool receives, const Pieces& pieces, bool byAll, Order order,
                          bool bySignal, const Holds& dst, const Flags& flag, int next,
                          Write write) {
  if (receives) {
    flag.note();
    onFirstThread([&] {
      if (bySignal) return void(nvshmem_signal_wait_until(flag.words, NVSHMEM_CMP_EQ, flag.value));
      for (device::Backoff backoff; !nvshmem_uint64_test(flag.words, NVSHMEM_CMP_EQ, flag.value);) {
        backoff.pause();
      }
    });
    return pieces.check(dst, next);
  }
  if (byAll) pieces.deal(Coop::Thread, [&](Piece piece, size_t) { write(piece); });
  onFirstThread([&] {
    for (size_t i = 0; !byAll && i < pieces.count; i++) write(pieces.all[i]);
    keep(order);
    if (bySignal) return nvshmemx_signal_op(flag.words, flag.value, NVSHMEM_SIGNAL_ADD, next);
    nvshmem_uint64_p(flag.words, flag.value, next);
  });
}

SHMEM_KERNEL(puts_then_flag, bool receives, Pieces pieces, bool byAll, Order order, bool bySignal,
             Span src, Holds dst, Flags flag, Peer next) {
  writeThenFlag(receives, pieces, byAll, order, bySignal, dst, flag, next, [&](Piece piece) {
    nvshmem_putmem_nbi(dst.at + piece.offset, src.at + piece.offset, piece.bytes, piece.pe);
  });
}

// The destination starts as the complement of the source, so the sum is the source.
SHMEM_KERNEL(words_then_flag, bool receives, Pieces pieces, bool byAll, Order order, bool bySignal,
             bool adds, Span src, Holds dst, Flags flag, Peer next) {
  writeThenFlag(receives, pieces, byAll, order, bySignal, dst, flag, next, [&](Piece piece) {
    const uint64_t word = *src.as<uint64_t>(piece.offset);
    if (adds)
      return nvshmem_uint64_atomic_add(dst.as<uint64_t>(piece.offset), word - ~word, piece.pe);
    nvshmem_uint64_p(dst.as<uint64_t>(piece.offset), word, piece.pe);
  });
}

// Each thread writes its word of `dst` several times, and last with that of `src`.
SHMEM_KERNEL(overwrite, Order order, Span src, Span dst, Peer next) {
  const uint32_t i = device::thread();
  if (i >= dst.bytes / 8) return;
  next.note();
  for (int left = 3; left >= 0; left--) {
    nvshmem_uint64_p(dst.as<uint64_t>() + i, src.as<uint64_t>()[i] + left, next);
    keep(order);
  }
}

// Puts to the next PE, and tells the one after it, which fetches the data from there.
SHMEM_KERNEL(tell_third, Span src, Span dst, Arrives copy, Flags flag, Peer next, Peer third,
             Peer prev) {
  onFirstThread([&] {
    next.note();
    nvshmem_putmem_nbi(dst.at, src.at, dst.bytes, next);
    nvshmem_quiet();
    nvshmemx_signal_op(flag.words, 1, NVSHMEM_SIGNAL_ADD, third);
  });
  awaitFlag(flag);
  nvshmemx_getmem_block(copy.at, dst.at, dst.bytes, prev);
  copy.check(Coop::Block);
}
