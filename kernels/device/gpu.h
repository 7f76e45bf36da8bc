// The GPU's side of portable.h.
#pragma once

#ifdef __HIP__
#include <hip/hip_runtime.h>
#define KERNEL_CONSTANT const
#else
#define KERNEL_CONSTANT const __grid_constant__
#endif

#define DEVICE __device__ __forceinline__
// A library call expands to every backend's code, so each is compiled once and called.
#define DEVICE_OUTLINED [[maybe_unused]] static __device__ __noinline__
// The same, for a function that other files call.
#define DEVICE_LINKED __device__ __noinline__
#define KERNEL extern "C" __global__ __launch_bounds__(MAX_THREADS) void
#define BLOCK_SHARED __shared__

#ifdef __HIP__
// One tick of the wall clock, in units of 2^-32 ns. The rate differs between GPUs and only the
// runtime knows it, so the worker writes this when it loads the code.
__constant__ __attribute__((used)) uint64_t gin_tick_length;
#endif

namespace device {

#ifdef __HIP__

#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
constexpr uint32_t kWarpSize = 32;
#else
constexpr uint32_t kWarpSize = 64;
#endif

DEVICE void syncWarp() {
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
  __builtin_amdgcn_wave_barrier();
}
DEVICE void syncLanes(uint32_t) { syncWarp(); }
DEVICE uint64_t ballot(bool condition) { return __ballot(condition); }
DEVICE uint64_t convergedLanes() { return __ballot(true); }
DEVICE uint64_t shuffle(uint32_t source, uint64_t value) {
  return __shfl(static_cast<unsigned long long>(value), source);
}
DEVICE uint64_t nanoseconds() {
  return static_cast<unsigned __int128>(uint64_t(wall_clock64())) * gin_tick_length >> 32;
}
// Not clock64(), which on gfx11 has 20 bits and so wraps within a millisecond.
DEVICE uint64_t cycles() { return nanoseconds(); }
DEVICE void nap() { __builtin_amdgcn_s_sleep(16); }
DEVICE uint64_t loadAcquire(const uint64_t* shared) {
  return __atomic_load_n(shared, __ATOMIC_ACQUIRE);
}
DEVICE void fence() { __threadfence(); }

#else

constexpr uint32_t kWarpSize = 32;

DEVICE void syncWarp() { __syncwarp(); }
DEVICE void syncLanes(uint32_t mask) { __syncwarp(mask); }
DEVICE uint64_t ballot(bool condition) { return __ballot_sync(UINT32_MAX, condition); }
DEVICE uint64_t convergedLanes() { return __activemask(); }
DEVICE uint64_t shuffle(uint32_t source, uint64_t value) {
  return __shfl_sync(UINT32_MAX, value, source);
}
DEVICE uint64_t nanoseconds() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}
DEVICE uint64_t cycles() { return clock64(); }
DEVICE void nap() { __nanosleep(500); }
DEVICE uint64_t loadAcquire(const uint64_t* shared) {
  uint64_t value;
  asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(shared) : "memory");
  return value;
}
// __threadfence() is sequentially consistent, which costs more.
DEVICE void fence() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

#endif

// Neighbouring threads touch neighbouring words.
constexpr uint64_t kWordsPerTurn = 1;

DEVICE uint32_t thread() { return threadIdx.x; }
DEVICE uint32_t threads() { return blockDim.x; }
DEVICE uint32_t block() { return blockIdx.x; }
DEVICE void syncBlock() { __syncthreads(); }
DEVICE uint32_t countBits(uint64_t bits) { return __popcll(bits); }
DEVICE uint32_t lowestBit(uint64_t bits) { return __ffsll(static_cast<long long>(bits)) - 1; }

struct Backoff {
  uint32_t pauses = 0;
  DEVICE void pause() {
    if (++pauses > 32) nap();
  }
};

DEVICE void release() { __threadfence_system(); }

// Ordinary accesses, which go through the block's cache.
DEVICE uint64_t loadCached(const uint64_t* word) { return *word; }
DEVICE void storeCached(uint64_t* word, uint64_t value) { *word = value; }

DEVICE uint64_t loadRelaxed(const uint64_t* shared) {
  return *static_cast<const volatile uint64_t*>(shared);
}

DEVICE void storeRelaxed(uint64_t* shared, uint64_t value) {
  *static_cast<volatile uint64_t*>(shared) = value;
}

// These give what was there before.
DEVICE unsigned long long* wide(uint64_t* shared) {
  return reinterpret_cast<unsigned long long*>(shared);
}
DEVICE uint64_t add(uint64_t* sum, uint64_t value) { return atomicAdd(wide(sum), value); }
DEVICE uint64_t setBits(uint64_t* word, uint64_t bits) { return atomicOr(wide(word), bits); }
DEVICE uint64_t clearBits(uint64_t* word, uint64_t bits) { return atomicAnd(wide(word), ~bits); }
DEVICE uint64_t compareAndSwap(uint64_t* word, uint64_t expected, uint64_t value) {
  return atomicCAS(wide(word), expected, value);
}

DEVICE void storeMax(uint64_t* greatest, uint64_t value) { atomicMax(wide(greatest), value); }

}  // namespace device
