// Put, get and put with a signal, each for a list of pieces.
#include "shmem_kernel.h"

// Up to 3.7.2 at least, a warp and a block have these only under their type's name.
#if NVSHMEM_VENDOR_VERSION < 30900
#define BY_TYPE(FORM, to, from, ...)                                 \
  nvshmemx_uint16_put_signal_##FORM(reinterpret_cast<uint16_t*>(to), \
                                    reinterpret_cast<uint16_t*>(from), __VA_ARGS__)
#define nvshmemx_put16_signal_warp(...) BY_TYPE(warp, __VA_ARGS__)
#define nvshmemx_put16_signal_block(...) BY_TYPE(block, __VA_ARGS__)
#define nvshmemx_put16_signal_nbi_warp(...) BY_TYPE(nbi_warp, __VA_ARGS__)
#define nvshmemx_put16_signal_nbi_block(...) BY_TYPE(nbi_block, __VA_ARGS__)
#endif

// Moves `piece` by `OP##mem##SUFFIX`, or by the call for elements of `bits` bits.
#define MOVE(OP, SUFFIX, ...)                                                                    \
  do {                                                                                           \
    uint8_t *const to = dst.at + piece.offset, *const from = src.at + piece.offset;              \
    const size_t count = bits == 0 ? piece.bytes : piece.bytes / (bits / 8);                     \
    if (bits == 0) MAYBE_NBI(nbi, CALL_BY, by, OP##mem##SUFFIX, to, from, count, __VA_ARGS__);   \
    if (bits == 8) MAYBE_NBI(nbi, CALL_BY, by, OP##8##SUFFIX, to, from, count, __VA_ARGS__);     \
    if (bits == 16) MAYBE_NBI(nbi, CALL_BY, by, OP##16##SUFFIX, to, from, count, __VA_ARGS__);   \
    if (bits == 32) MAYBE_NBI(nbi, CALL_BY, by, OP##32##SUFFIX, to, from, count, __VA_ARGS__);   \
    if (bits == 64) MAYBE_NBI(nbi, CALL_BY, by, OP##64##SUFFIX, to, from, count, __VA_ARGS__);   \
    if (bits == 128) MAYBE_NBI(nbi, CALL_BY, by, OP##128##SUFFIX, to, from, count, __VA_ARGS__); \
  } while (false)

// The source is overwritten as soon as that is allowed.
SHMEM_KERNEL(put_pieces, Pieces pieces, Coop by, bool nbi, uint32_t bits, Written src,
             Written reused, Holds dst, Flags done, Peer next) {
  src.fill(Coop::Block);
  device::syncBlock();
  pieces.deal(by, [&](Piece piece, size_t) {
    MOVE(put, , piece.pe);
    if (!nbi) reused.fill(by, piece.offset, piece.bytes);
  });
  onFirstThread([&] {
    nvshmem_quiet();
    nvshmemx_signal_op(done.words, 1, NVSHMEM_SIGNAL_ADD, next);
  });
  reused.fill(Coop::Block);
  awaitFlag(done);
  pieces.check(dst, next);
}

// The data is read as soon as that is allowed. Whether the cache can hide it is the subject of
// `get_beside_reader`, so here a fence empties that.
SHMEM_KERNEL(get_pieces, Pieces pieces, Coop by, bool nbi, uint32_t bits, Span src, Holds dst,
             Peer next) {
  pieces.deal(by, [&](Piece piece, size_t) {
    MOVE(get, , piece.pe);
    if (nbi || piece.pe != next) return;
    device::fence();
    dst.check(by, piece.offset, piece.bytes);
  });
  if (!nbi) return;
  onFirstThread([] { nvshmem_quiet(); });
  pieces.check(dst, next);
}

// The callers read the destination first, so that their cache holds the old bytes.
SHMEM_KERNEL(get_over_cached, Coop by, bool nbi, Span src, Holds old, Holds fresh, Peer next) {
  if (Group(by).index != 0) return;
  old.check(by);
  if (device::thread() == 0) next.note();
  MAYBE_NBI(nbi, CALL_BY, by, getmem, fresh.at, src.at, src.bytes, next);
  if (nbi) nvshmem_quiet();
  fresh.check(by);
}

// One block sends and another receives. Each piece has a flag, or all share one.
SHMEM_KERNEL(put_signal_pieces, bool receives, Pieces pieces, Coop by, bool nbi, uint32_t bits,
             SignalOp op, uint64_t operand, Written src, Written reused, Holds dst, Flags flags,
             Peer next) {
  if (receives) {
    for (size_t i = 0; i < pieces.count; i++) {
      const Piece piece = pieces.all[i];
      awaitFlag(flags, i % flags.count);
      if (piece.pe == next) dst.check(Coop::Block, piece.offset, piece.bytes);
    }
    return;
  }
  src.fill(Coop::Block);
  device::syncBlock();
  pieces.deal(by, [&](Piece piece, size_t i) {
    MOVE(put, _signal, flags.words + i % flags.count, operand, codeOf(op), piece.pe);
    if (!nbi) reused.fill(by, piece.offset, piece.bytes);
  });
  onFirstThread([] { nvshmem_quiet(); });
  reused.fill(Coop::Block);
}
