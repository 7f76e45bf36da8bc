// The CPU's stand-in for a GPU: a block is a thread of the process, and its threads take turns.
#pragma once
#include <stdint.h>
#include <time.h>

#include <unordered_map>

#define DEVICE inline
#define DEVICE_OUTLINED inline
#define DEVICE_LINKED inline
#define KERNEL static void
#define KERNEL_CONSTANT const
#define BLOCK_SHARED static thread_local

#ifndef CPU_WARP_SIZE
#define CPU_WARP_SIZE 32
#endif

namespace device {

constexpr uint32_t kWarpSize = CPU_WARP_SIZE;
// A page at a time, since threads run one after another.
constexpr uint64_t kWordsPerTurn = 512;

uint32_t thread();
uint32_t threads();
uint32_t block();
void syncBlock();
void syncWarp();
// Every lane's `value`, once the whole warp has called. Valid until the lane's next call.
const uint64_t* gatherWarp(uint64_t value);

// The lanes of this warp that have come here together, which are those of one turn of the block.
uint64_t convergedLanes();

inline uint64_t shuffle(uint32_t source, uint64_t value) { return gatherWarp(value)[source]; }

inline uint64_t ballot(bool condition) {
  const uint64_t* votes = gatherWarp(condition);
  uint64_t mask = 0;
  for (uint32_t lane = 0; lane < kWarpSize; lane++) mask |= votes[lane] << lane;
  return mask;
}

inline uint32_t countBits(uint64_t bits) { return __builtin_popcountll(bits); }
inline uint32_t lowestBit(uint64_t bits) { return __builtin_ctzll(bits); }

// Calls `body` on every thread of the grid and returns when all have finished.
void runGrid(uint32_t blocks, uint32_t threads, void (*body)(void*), void* argument) noexcept;

// From now on, each turn of this block adds 1 to one of these. It is idle if every thread went
// round a spin loop that it was already in, or waited for the others, and none read the clock.
void countTurns(uint64_t* busy, uint64_t* idle);

inline thread_local bool hasReadClock = false;

inline uint64_t nanoseconds() {
  hasReadClock = true;
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * uint64_t{1000000000} + now.tv_nsec;
}

inline uint64_t cycles() { return nanoseconds(); }

// Every spin loop must pause, or the rest of its block never runs.
struct Backoff {
  uint32_t pauses = 0;
  void pause();
};

// Waits for the lanes of this warp that are in `mask`.
inline void syncLanes(uint32_t mask) {
  // By warp and mask, how often a lane has come.
  static thread_local std::unordered_map<uint64_t, uint64_t> arrivals;
  uint64_t& come = arrivals[uint64_t{thread() / kWarpSize} << 32 | mask];
  const uint64_t all = (come++ / countBits(mask) + 1) * countBits(mask);
  for (Backoff backoff; come < all;) backoff.pause();
}

// A block's cache, which as on a GPU keeps what it has read until the block's next acquire. Without
// it, no case could notice a lost acquire here.
inline thread_local std::unordered_map<const uint64_t*, uint64_t> cachedWords;

inline uint64_t loadCached(const uint64_t* word) {
  return cachedWords.try_emplace(word, *word).first->second;
}

inline void storeCached(uint64_t* word, uint64_t value) {
  cachedWords.erase(word);
  *word = value;
}

// Every access below orders memory by itself.
inline void release() {}
inline void fence() {}

inline uint64_t loadRelaxed(const uint64_t* shared) {
  return __atomic_load_n(shared, __ATOMIC_ACQUIRE);
}

inline uint64_t loadAcquire(const uint64_t* shared) {
  if (!cachedWords.empty()) cachedWords.clear();
  return loadRelaxed(shared);
}

inline void storeRelaxed(uint64_t* shared, uint64_t value) {
  __atomic_store_n(shared, value, __ATOMIC_RELEASE);
}

inline uint64_t add(uint64_t* sum, uint64_t value) {
  return __atomic_fetch_add(sum, value, __ATOMIC_ACQ_REL);
}

inline uint64_t setBits(uint64_t* word, uint64_t bits) {
  return __atomic_fetch_or(word, bits, __ATOMIC_ACQ_REL);
}

inline uint64_t clearBits(uint64_t* word, uint64_t bits) {
  return __atomic_fetch_and(word, ~bits, __ATOMIC_ACQ_REL);
}

inline uint64_t compareAndSwap(uint64_t* word, uint64_t expected, uint64_t value) {
  __atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
  return expected;
}

inline void storeMax(uint64_t* greatest, uint64_t value) {
  for (uint64_t seen = loadAcquire(greatest); seen < value;)
    seen = compareAndSwap(greatest, seen, value);
}

}  // namespace device
