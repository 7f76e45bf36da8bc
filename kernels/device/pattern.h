// Bytes that any rank can recompute, and writing and checking them with ordinary loads and stores.
#pragma once
#include "../abi/script.h"
#include "portable.h"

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

// One thread's count of the wrong bytes that it has seen.
struct WrongBytes {
  uint64_t count = 0;
  uint64_t first = UINT64_MAX;  // Its offset, and in the lowest byte its value.

  // Pieces must come last one first.
  DEVICE void compare(uint64_t offset, uint32_t bytes, uint64_t seen, uint64_t expected) {
    const uint64_t difference = seen ^ expected;
    for (uint32_t i = bytes; difference != 0 && i-- > 0;) {
      if (uint8_t(difference >> 8 * i) == 0) continue;
      count++;
      first = (offset + i) << 8 | uint8_t(seen >> 8 * i);
    }
  }

  DEVICE void addTo(Outcome& outcome) const {
    if (count == 0) return;
    device::add(&outcome.value, count);
    device::storeMax(&outcome.detail, ~first);
  }
};
