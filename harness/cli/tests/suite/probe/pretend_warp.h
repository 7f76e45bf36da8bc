// What the probe's callbacks need of a GPU. A kernel is one warp, and each lane a thread of the
// host. Nothing here branches on what differs between lanes, since their paths are compared.
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define __device__
#define __forceinline__ inline
#define __noinline__
#define __ffs __builtin_ffs
#define __popc __builtin_popcount
#define __threadfence_system __sync_synchronize
#define atomicCAS __sync_val_compare_and_swap
#define atomicAdd __sync_fetch_and_add
#define atomicExch __sync_lock_test_and_set

constexpr uint32_t LANES = 32, warpSize = LANES;
struct Dimensions {
  uint32_t x, y, z;
};
static const Dimensions blockIdx{}, gridDim{1, 1, 1}, blockDim{LANES, 1, 1};
static thread_local Dimensions threadIdx;
static uint32_t activeLanes = 1;
static pthread_barrier_t warpBarrier;
// A hash of the basic blocks that this thread has run.
extern "C" __thread uint64_t pathTaken;

static uint32_t __activemask() { return activeLanes; }
static uint32_t lane() { return threadIdx.x; }
static uint64_t nanoseconds() { return 1000000000; }
static void __nanosleep(uint32_t nanoseconds) { usleep(nanoseconds / 1000); }
static int __clz(uint32_t bits) { return __builtin_clzll(uint64_t(bits) << 32 | 1u << 31); }

static uint64_t choose(bool condition, uint64_t ifSo, uint64_t otherwise) {
  const uint64_t both[] = {otherwise, ifSo};
  return both[condition];
}

static void storeAtOnce(void* to, uint64_t low, uint64_t high) {
  uint64_t* words = static_cast<uint64_t*>(to);
  words[0] = low;
  __atomic_store_n(words + 1, high, __ATOMIC_RELEASE);
}

// With one warp, only one lane at a time does this to a word that matters.
static uint64_t atomicMax(unsigned long long* word, uint64_t value) {
  return atomicExch(word, choose(*word < value, value, *word));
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

// Runs `instruction` in those lanes together, and fails if they part. At other times lane 0 runs
// alone.
static void inLanes(uint32_t lanes, void (*instruction)()) {
  static void (*body)();
  body = instruction;
  activeLanes = lanes;
  pthread_barrier_init(&warpBarrier, nullptr, __popc(lanes));
  pthread_t threads[LANES];
  const auto run = [](void* lane) -> void* {
    threadIdx.x = reinterpret_cast<uintptr_t>(lane);
    body();
    return reinterpret_cast<void*>(pathTaken);
  };
  for (uintptr_t lane = 0; lane < LANES; lane++) {
    if (lanes >> lane & 1) pthread_create(threads + lane, nullptr, run, (void*)lane);
  }
  void* paths[LANES];
  for (uint32_t lane = 0; lane < LANES; lane++) {
    if (!(lanes >> lane & 1)) continue;
    pthread_join(threads[lane], paths + lane);
    if (paths[lane] != paths[__ffs(lanes) - 1]) {
      fprintf(stderr, "lane %u took a path of its own; see kernels/probe/lockstep.h\n", lane);
      exit(1);
    }
  }
  activeLanes = 1;
}
