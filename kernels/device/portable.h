// Qualifiers, thread ids, clocks and atomics, for a GPU and for the CPU.
#pragma once
#include <stdint.h>

#ifdef __CUDACC__

#define DEVICE __device__ __forceinline__
// A library call expands to every backend's code, so each is compiled once and called.
#define DEVICE_OUTLINED __device__ __noinline__
#define KERNEL extern "C" __global__ __launch_bounds__(MAX_THREADS) void
#define KERNEL_CONSTANT const __grid_constant__
#define BLOCK_SHARED __shared__

namespace device {

// Neighbouring threads touch neighbouring words.
constexpr uint64_t kWordsPerTurn = 1;

DEVICE uint32_t thread() { return threadIdx.x; }
DEVICE uint32_t threads() { return blockDim.x; }
DEVICE uint32_t block() { return blockIdx.x; }
DEVICE void syncBlock() { __syncthreads(); }

DEVICE uint64_t nanoseconds() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

struct Backoff {
  DEVICE void pause() { __nanosleep(2000); }
};

DEVICE void add(uint64_t* sum, uint64_t value) {
  atomicAdd(reinterpret_cast<unsigned long long*>(sum), value);
}

DEVICE void raiseTo(uint64_t* greatest, uint64_t value) {
  atomicMax(reinterpret_cast<unsigned long long*>(greatest), value);
}

template <typename T>
DEVICE T peek(const T* shared) {
  return *static_cast<const volatile T*>(shared);
}

DEVICE void poke(uint64_t* shared, uint64_t value) {
  *static_cast<volatile uint64_t*>(shared) = value;
}

}  // namespace device

#else
#include "../cpu/threads.h"
#endif
