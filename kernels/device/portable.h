// Qualifiers, thread ids, clocks and atomics, for CUDA, for HIP and for the CPU.
//
// On a GPU every atomic but `loadAcquire` is relaxed. `release` orders memory for the whole system,
// and `fence` both ways within the device.
#pragma once
#include <stdint.h>

#if defined(__CUDACC__) || defined(__HIP__)
#include "gpu.h"
#else
#include "../cpu/threads.h"
#endif

namespace device {

DEVICE uint32_t lane() { return thread() % kWarpSize; }

DEVICE void sleep(uint64_t duration) {
  const uint64_t end = nanoseconds() + duration;
  for (Backoff backoff; nanoseconds() < end;) backoff.pause();
}

// The threads of a warp that make a call together. All of them must reach each call on it.
struct Lanes {
  uint64_t mask;

  DEVICE static Lanes alone() { return {uint64_t{1} << lane()}; }
  DEVICE static Lanes wholeWarp() { return {UINT64_MAX >> (64 - kWarpSize)}; }

  DEVICE uint64_t where(bool condition) const {
    return isAlone() ? (condition ? mask : 0) : ballot(condition);
  }
  DEVICE uint64_t from(uint32_t source, uint64_t value) const {
    return isAlone() ? value : shuffle(source, value);
  }

 private:
  DEVICE bool isAlone() const { return (mask & (mask - 1)) == 0; }
};

// How many of `lanes` come before this thread.
DEVICE uint32_t rankAmong(uint64_t lanes) {
  return countBits(lanes & ((uint64_t{1} << lane()) - 1));
}

}  // namespace device
