// What the probe's callbacks need of a GPU. A kernel is one warp, and each lane a thread of the
// host.
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

#define __device__
#define __forceinline__ inline
#define __noinline__
#define __clz __builtin_clz
#define __ffs __builtin_ffs
#define __popc __builtin_popcount
#define __threadfence_system __sync_synchronize
#define atomicCAS __sync_val_compare_and_swap
#define atomicAdd __sync_fetch_and_add
#define atomicExch __sync_lock_test_and_set

constexpr uint32_t LANES = 32;
struct Dimensions {
  uint32_t x, y, z;
};
static const Dimensions blockIdx{}, gridDim{1, 1, 1}, blockDim{LANES, 1, 1};
static thread_local Dimensions threadIdx;
static uint32_t activeLanes = 1;
static pthread_barrier_t warpBarrier;

// The lanes that run an instruction must all be watched alike, since this cannot tell that they
// part.
static uint32_t __activemask() { return activeLanes; }
static uint32_t lane() { return threadIdx.x; }
static uint64_t nanoseconds() { return 1000000000; }
static void __nanosleep(uint32_t nanoseconds) { usleep(nanoseconds / 1000); }
static uint32_t min(uint32_t a, uint32_t b) { return a < b ? a : b; }

static void storeAtOnce(uint64_t* to, uint64_t low, uint64_t high) {
  to[0] = low;
  __atomic_store_n(to + 1, high, __ATOMIC_RELEASE);
}

static uint64_t atomicMax(unsigned long long* word, uint64_t value) {
  uint64_t old = *word;
  while (old < value && !__sync_bool_compare_and_swap(word, old, value)) old = *word;
  return old;
}

static uint64_t __shfl_sync(uint32_t lanes, uint64_t value, int from) {
  static uint64_t values[LANES];
  if (__popc(lanes) == 1) return value;
  values[lane()] = value;
  pthread_barrier_wait(&warpBarrier);
  value = values[from];
  pthread_barrier_wait(&warpBarrier);
  return value;
}

static uint32_t __ballot_sync(uint32_t lanes, bool vote) {
  uint32_t votes = 0;
  for (uint32_t from = 0; from < LANES; from++) {
    if (lanes >> from & 1) votes |= __shfl_sync(lanes, vote, from) << from;
  }
  return votes;
}

// Runs `instruction` in those lanes together. At other times lane 0 runs alone.
static void inLanes(uint32_t lanes, void (*instruction)()) {
  static void (*body)();
  body = instruction;
  activeLanes = lanes;
  pthread_barrier_init(&warpBarrier, nullptr, __popc(lanes));
  pthread_t threads[LANES];
  const auto run = [](void* lane) -> void* {
    threadIdx.x = reinterpret_cast<uintptr_t>(lane);
    body();
    return nullptr;
  };
  for (uintptr_t lane = 0; lane < LANES; lane++) {
    if (lanes >> lane & 1) pthread_create(threads + lane, nullptr, run, (void*)lane);
  }
  for (uint32_t lane = 0; lane < LANES; lane++) {
    if (lanes >> lane & 1) pthread_join(threads[lane], nullptr);
  }
  activeLanes = 1;
}
