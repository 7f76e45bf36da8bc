// cpu/threads.h with a thread of the process for every thread of the grid, so that a sanitizer
// sees them all race.
#include <pthread.h>
#include <sched.h>

#include <thread>
#include <vector>

#include "../cpu/threads.h"

namespace {

struct Warp {
  pthread_barrier_t barrier;
  uint64_t offers[2][device::kWarpSize];
};

thread_local struct {
  uint32_t block, thread, gatherings;
  Warp* warp;
} self;

}  // namespace

namespace device {

uint32_t thread() { return self.thread; }
uint32_t block() { return self.block; }
void syncWarp() { pthread_barrier_wait(&self.warp->barrier); }
void Backoff::pause() { sched_yield(); }

const uint64_t* gatherWarp(uint64_t value) {
  uint64_t* row = self.warp->offers[self.gatherings++ % 2];
  row[self.thread % kWarpSize] = value;
  syncWarp();
  return row;
}

void runGrid(uint32_t blocks, uint32_t threads, void (*body)(void*), void* argument) noexcept {
  std::vector<Warp> warps(blocks * threads / kWarpSize);
  for (Warp& warp : warps) pthread_barrier_init(&warp.barrier, nullptr, kWarpSize);
  std::vector<std::thread> all;
  for (uint32_t index = 0; index < blocks * threads; index++) {
    all.emplace_back([=, &warps] {
      self = {index / threads, index % threads, 0, &warps[index / kWarpSize]};
      body(argument);
    });
  }
  for (std::thread& one : all) one.join();
}

}  // namespace device
