// The calls that take a queue pair. Each piece names its own. `ordered` lists the handles that a
// kernel's fence or quiet names, and `every` all that it uses.
#include "shmem_kernel.h"

#if HAS_QUEUE_PAIRS
DEVICE void keep(Order order, Coop by, int pe, const Span& handles) {
  nvshmemx_qp_handle_t* const list = handles.as<nvshmemx_qp_handle_t>();
  const int count = handles.bytes / sizeof *list;
  device::syncBlock();
  if (Group(by).index == 0 && order == Order::Fence) CALL_QP_BY(by, fence, pe, list, count);
  if (Group(by).index == 0 && order == Order::Quiet) CALL_QP_BY(by, quiet, pe, list, count);
  device::syncBlock();
}

// Has the whole block check the pieces that are on one of `handles`.
DEVICE void checkThoseOn(const Span& handles, const Pieces& pieces, const Holds& dst) {
  for (size_t i = 0; i < pieces.count; i++) {
    const Piece piece = pieces.all[i];
    bool isNamed = false;
    for (size_t at = 0; at < handles.bytes; at += 4)
      isNamed |= *handles.as<int>(at) == piece.queuePair;
    if (isNamed) dst.check(Coop::Block, piece.offset, piece.bytes);
  }
}
#endif

// One block writes the pieces, orders them, and signals on `signalOn`. Another block checks the
// ordered ones as soon as it sees the signal.
SHMEM_KERNEL(qp_writes, bool receives, Pieces pieces, bool scalars, Coop by, bool nbi, Order order,
             Coop orderBy, bool toAll, Span ordered, uint32_t signalOn, Span every, Span src,
             Holds dst, Flags flag, Peer next) {
#if HAS_QUEUE_PAIRS
  if (receives) {
    awaitFlag(flag);
    return checkThoseOn(ordered, pieces, dst);
  }
  pieces.deal(by, [&](Piece piece, size_t) {
    const auto [offset, bytes, pe, qp] = piece;
    if (scalars)
      return nvshmemx_qp_uint64_p(dst.as<uint64_t>(offset), *src.as<uint64_t>(offset), pe, qp);
    MAYBE_NBI(nbi, CALL_QP_BY, by, uint8_put, dst.at + offset, src.at + offset, bytes, pe, qp);
  });
  keep(order, orderBy, toAll ? int(NVSHMEMX_PE_ALL) : next.rank, ordered);
  if (device::thread() == 0)
    nvshmemx_qp_signal_op(flag.words, 1, NVSHMEM_SIGNAL_ADD, next, signalOn);
  keep(Order::Quiet, Coop::Thread, NVSHMEMX_PE_ALL, every);
#endif
}

// The data is read as soon as that is allowed. The fence is as in `get_pieces`.
SHMEM_KERNEL(qp_reads, Pieces pieces, bool scalars, Coop by, bool nbi, Coop orderBy, bool toAll,
             Span ordered, Span every, Span src, Holds dst, Peer next) {
#if HAS_QUEUE_PAIRS
  pieces.deal(by, [&](Piece piece, size_t) {
    const auto [offset, bytes, pe, qp] = piece;
    if (scalars) {
      *dst.as<uint64_t>(offset) = nvshmemx_qp_uint64_g(src.as<uint64_t>(offset), pe, qp);
    } else {
      MAYBE_NBI(nbi, CALL_QP_BY, by, uint8_get, dst.at + offset, src.at + offset, bytes, pe, qp);
    }
    if (nbi) return;
    device::fence();
    dst.check(by, offset, bytes);
  });
  if (nbi) {
    keep(Order::Quiet, orderBy, toAll ? int(NVSHMEMX_PE_ALL) : next.rank, ordered);
    checkThoseOn(ordered, pieces, dst);
  }
  keep(Order::Quiet, Coop::Thread, NVSHMEMX_PE_ALL, every);
#endif
}

// One block sends, and another checks each piece as soon as it sees that piece's signal.
SHMEM_KERNEL(qp_put_signals, bool receives, Pieces pieces, Coop by, bool nbi, SignalOp op,
             uint64_t operand, Span every, Span src, Holds dst, Flags flags) {
#if HAS_QUEUE_PAIRS
  if (receives) {
    for (size_t i = 0; i < pieces.count; i++) {
      awaitFlag(flags, i);
      dst.check(Coop::Block, pieces.all[i].offset, pieces.all[i].bytes);
    }
    return;
  }
  pieces.deal(by, [&](Piece piece, size_t i) {
    const auto [offset, bytes, pe, qp] = piece;
    MAYBE_NBI(nbi, CALL_QP_BY, by, uint8_put_signal, dst.at + offset, src.at + offset, bytes,
              flags.words + i, operand, codeOf(op), pe, qp);
  });
  keep(Order::Quiet, Coop::Thread, NVSHMEMX_PE_ALL, every);
#endif
}
