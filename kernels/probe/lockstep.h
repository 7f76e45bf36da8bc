// Means by which the lanes of a warp can do different things, and never part.
//
// While a callback runs, the Sanitizer sets aside the warp's other lanes. If those in the callback
// take different branches there, they do not give way to the others at the program's next yield
// (measured on Hopper). Lanes that poll a word would so starve the lane that has yet to put.
//
// So a callback branches only on what all its lanes share, or on `anyLane`. It joins a lane's own
// conditions with & and |, since && and || are branches. A lane that has nothing to store aims at
// spare memory: ptxas would turn even a predicated atomic into a branch. The tests on the CPU check
// that every lane takes the same path.
#pragma once

#include "../abi/probe.h"

#define INLINE static __device__ __forceinline__

// The tests on the CPU have their own.
#ifdef __CUDACC__
INLINE uint32_t lane() {
  uint32_t lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

INLINE uint64_t nanoseconds() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

INLINE void storeAtOnce(void* to, uint64_t low, uint64_t high) {
  asm volatile("st.volatile.v2.u64 [%0], {%1, %2};" ::"l"(to), "l"(low), "l"(high) : "memory");
}

INLINE uint64_t choose(bool condition, uint64_t ifSo, uint64_t otherwise) {
  uint64_t chosen;
  asm("{ .reg .pred p; setp.ne.u32 p, %1, 0; selp.u64 %0, %2, %3, p; }"
      : "=l"(chosen)
      : "r"(uint32_t(condition)), "l"(ifSo), "l"(otherwise));
  return chosen;
}
#endif

INLINE uint32_t threadInGrid() {
  const uint32_t block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  return ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

INLINE bool anyLane(bool condition) { return __ballot_sync(__activemask(), condition) != 0; }

INLINE uint32_t firstLane() { return __ffs(__activemask()) - 1; }

INLINE uint64_t ofLane(int from, uint64_t value) {
  return __shfl_sync(__activemask(), value, from);
}

template <typename T>
INLINE T fresh(const T& word) {
  return *static_cast<const volatile T*>(&word);
}

// One reading of the word, for all lanes.
INLINE uint64_t freshForAll(const uint64_t& word) { return ofLane(firstLane(), fresh(word)); }

// Where this lane is to store, or to make an atomic: at `target` if it `acts`.
INLINE unsigned long long* aim(bool acts, void* target, ProbeState& state) {
  const void* spare = &state.spare[threadInGrid() / warpSize % PROBE_SPARES];
  return reinterpret_cast<unsigned long long*>(
      choose(acts, reinterpret_cast<uint64_t>(target), reinterpret_cast<uint64_t>(spare)));
}
