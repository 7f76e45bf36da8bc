// The words on both sides of the descriptor that is lent to the library.
//
// A write goes unseen if it leaves the bits that are there, as setting a flag may. So each word is
// the complement of its neighbour, and of what it was in the call before: every bit is tried both
// ways.
#pragma once
#include "../device/pattern.h"
#include "call.h"

DEVICE uint64_t guardWord(uint32_t word, uint32_t call) {
  const uint64_t bits = patternWord(1, word / 2);
  return (word + call) % 2 ? ~bits : bits;
}

// `call` counts the block's calls that have borrowed the descriptor.
DEVICE_OUTLINED void layGuards(Scratch& scratch, uint32_t call) {
  for (uint32_t i = 0; i < kGuardWords; i++) {
    scratch.guardBefore[i] = guardWord(i, call);
    scratch.guardAfter[i] = guardWord(kGuardWords + i, call);
  }
}

DEVICE_OUTLINED bool guardsAreBroken(const Scratch& scratch, uint32_t call) {
  bool broken = false;
  for (uint32_t i = 0; i < kGuardWords; i++) {
    broken |= scratch.guardBefore[i] != guardWord(i, call);
    broken |= scratch.guardAfter[i] != guardWord(kGuardWords + i, call);
  }
  return broken;
}
