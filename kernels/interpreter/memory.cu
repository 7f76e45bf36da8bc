// Steps that use no GIN context: on a window's bytes, on pointers and on teams.
#include "../device/pattern.h"
#include "call.h"
#include "queries.h"

// Shares `bytes` among the block in pieces of up to eight, last piece first: the end of a put is
// the likeliest part to be late, and the first to be overwritten too soon.
template <typename Body>
DEVICE void forEachPiece(uint64_t bytes, Body body) {
  const uint64_t pieces = (bytes + 7) / 8, turn = device::kWordsPerTurn;
  for (uint64_t first = device::thread() * turn; first < pieces;
       first += device::threads() * turn) {
    for (uint64_t i = first; i < first + turn && i < pieces; i++) {
      const uint64_t offset = (pieces - 1 - i) * 8;
      body(offset, bytes - offset < 8 ? uint32_t(bytes - offset) : 8u);
    }
  }
}

DEVICE_OUTLINED void fill(const Call& call) {
  uint8_t* dst = localBytes(call.step.dst);
  const Content content = call.step.content;
  forEachPiece(call.step.bytes, [&](uint64_t offset, uint32_t count) {
    storePiece(dst + offset, count, contentAt(content, offset));
  });
}

DEVICE_OUTLINED void store(const Call& call) {
  const uint8_t* src = symPtrTo<uint8_t>(call.step.src).localPtr();
  uint8_t* dst = peerBytes(call);
  forEachPiece(call.step.bytes, [&](uint64_t offset, uint32_t count) {
    storePiece(dst + offset, count, loadPiece(src + offset, count));
  });
}

DEVICE_OUTLINED void verify(const Call& call) {
  const uint8_t* dst = localBytes(call.step.dst);
  const Content content = call.step.content;
  WrongBytes wrong;
  forEachPiece(call.step.bytes, [&](uint64_t offset, uint32_t count) {
    wrong.compare(offset, count, loadPiece(dst + offset, count), contentAt(content, offset));
  });
  wrong.addTo(call.outcome);
}

HANDLER(memory) {
  // clang-format off
  switch (call.step.code) {
    case Code::Fill: return fill(call);
    case Code::Verify: return verify(call);
    case Code::Store: return store(call);
    default: if (device::thread() >= call.step.lanes) return;
  }
  // clang-format on
  call.step.code == Code::Delay ? device::sleep(call.step.duration) : call.give(answer(call));
}
