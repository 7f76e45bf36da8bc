// The CPU's stand-in for a GPU: a block is a thread of the process, and its threads take turns.
#pragma once
#include <stdint.h>
#include <time.h>

#define DEVICE inline
#define DEVICE_OUTLINED inline
#define KERNEL extern "C" void
#define KERNEL_CONSTANT const
#define BLOCK_SHARED static thread_local

namespace device {

constexpr uint32_t kWarpSize = 32;
// A page at a time, since threads run one after another.
constexpr uint64_t kWordsPerTurn = 512;

uint32_t thread();
uint32_t threads();
uint32_t block();
void syncBlock();
void syncWarp();

// Calls `body` on every thread of the grid and returns when all have finished.
void runGrid(uint32_t blocks, uint32_t threads, void (*body)(void*), void* argument) noexcept;

inline uint64_t nanoseconds() {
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

template <typename T>
inline T peek(const T* shared) {
  return __atomic_load_n(shared, __ATOMIC_ACQUIRE);
}

inline void poke(uint64_t* shared, uint64_t value) {
  __atomic_store_n(shared, value, __ATOMIC_RELEASE);
}

inline uint64_t add(uint64_t* sum, uint64_t value) {
  return __atomic_fetch_add(sum, value, __ATOMIC_ACQ_REL);
}

inline void raiseTo(uint64_t* greatest, uint64_t value) {
  uint64_t seen = peek(greatest);
  while (seen < value && !__atomic_compare_exchange_n(greatest, &seen, value, true,
                                                      __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
  }
}

}  // namespace device
