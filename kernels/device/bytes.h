// Steps that write and check window memory with ordinary loads and stores.
#pragma once
#include "call.h"

// The host computes the same words in pattern.rs.
DEVICE uint64_t patternWord(uint64_t key, uint64_t index) {
  uint64_t x = key + index * 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

// The eight bytes of `content` from `offset` on.
DEVICE uint64_t contentAt(const Content& content, uint64_t offset) {
  if (content.literal) return content.key;
  const uint64_t at = content.origin + offset;
  const uint32_t shift = at % 8 * 8;
  const uint64_t low = patternWord(content.key, at / 8);
  return shift == 0 ? low : low >> shift | patternWord(content.key, at / 8 + 1) << (64 - shift);
}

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

DEVICE bool isWord(const uint8_t* at, uint32_t count) {
  return count == 8 && reinterpret_cast<uintptr_t>(at) % 8 == 0;
}

DEVICE uint64_t loadPiece(const uint8_t* at, uint32_t count) {
  if (isWord(at, count)) return *reinterpret_cast<const uint64_t*>(at);
  uint64_t piece = 0;
  for (uint32_t i = 0; i < count; i++) piece |= uint64_t(at[i]) << 8 * i;
  return piece;
}

DEVICE void storePiece(uint8_t* at, uint32_t count, uint64_t piece) {
  if (isWord(at, count)) {
    *reinterpret_cast<uint64_t*>(at) = piece;
  } else {
    for (uint32_t i = 0; i < count; i++) at[i] = uint8_t(piece >> 8 * i);
  }
}

DEVICE uint8_t* localBytes(Place place) {
  return static_cast<uint8_t*>(ncclGetLocalPointer(windowOf(place.window), place.offset));
}

// The step's destination in the memory of `peer`, a rank of the step's team on this node.
DEVICE uint8_t* peerBytes(const Call& call) {
  const Step& step = call.step;
  const ncclWindow_t window = windowOf(step.dst.window);
  const ncclSymPtr<uint8_t> typed = symPtrTo<uint8_t>(step.dst);
  const int inWorld = ncclTeamRankToWorld(call.kernelComm.comm, call.team(), step.peer);
  const int inLsa = ncclTeamRankToLsa(call.kernelComm.comm, call.team(), step.peer);
  switch (step.pointer) {
    case PointerKind::Lsa:
      return static_cast<uint8_t*>(ncclGetLsaPointer(window, step.dst.offset, inLsa));
    case PointerKind::World:
      return static_cast<uint8_t*>(ncclGetPeerPointer(window, step.dst.offset, inWorld));
    case PointerKind::InTeam:
      return static_cast<uint8_t*>(
          ncclGetPeerPointer(window, step.dst.offset, call.team(), step.peer));
    case PointerKind::SymLsa:
      return typed.lsaPtr(inLsa);
    case PointerKind::SymWorld:
      return typed.peerPtr(inWorld);
    default:
      return typed.peerPtr(call.team(), step.peer);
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

// Counts the wrong bytes. The detail is the complement of the first one's offset and value.
DEVICE_OUTLINED void verify(const Call& call) {
  const uint8_t* dst = localBytes(call.step.dst);
  const Content content = call.step.content;
  uint64_t wrong = 0, first = UINT64_MAX;
  forEachPiece(call.step.bytes, [&](uint64_t offset, uint32_t count) {
    const uint64_t seen = loadPiece(dst + offset, count);
    const uint64_t difference = seen ^ contentAt(content, offset);
    for (uint32_t i = count; difference != 0 && i-- > 0;) {
      if (uint8_t(difference >> 8 * i) == 0) continue;
      wrong++;
      first = (offset + i) << 8 | uint8_t(seen >> 8 * i);
    }
  });
  if (wrong == 0) return;
  device::add(&call.outcome.value, wrong);
  device::storeMax(&call.outcome.detail, ~first);
}
