// Runs a grid on the CPU. Threads of a block are coroutines, so that 512 of them cost little on a
// small machine; blocks run in parallel.
//
// A coroutine is entered through its context, and afterwards by long jumps, which need no system
// call. The fortified jump would refuse to change stacks.
#undef _FORTIFY_SOURCE
#include "threads.h"

#include <sched.h>
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <thread>
#include <utility>
#include <vector>

#include "stacks.h"

namespace {

constexpr uint32_t kPausesBeforeSleep = 4;
// Each sleep is longer than the last, so this is reached after 2.5 s, and a hang costs little.
constexpr long kLongestSleepNs = 5000000;

struct Meeting {
  uint32_t arrived = 0;
  uint64_t held = 0;
};

struct Warp {
  Meeting meeting;
  // Two rows, because a quick lane offers its next value while a slow one still reads.
  uint64_t offers[2][device::kWarpSize];
  // For `convergedLanes`: those that have called it, the last group of them, and those of that
  // group that have yet to return.
  uint64_t arriving, converged, leaving;
};

struct Coroutine {
  jmp_buf place;
  const Meeting* awaited = nullptr;
  uint64_t heldOnArrival = 0;
  uint32_t pauses = 0;
  bool started = false, finished = false;

  bool runnable() const { return !finished && (!awaited || awaited->held != heldOnArrival); }
};

struct Block {
  void (*body)(void*);
  void* argument;
  uint32_t index;
  std::vector<Coroutine> threads;
  std::vector<Warp> warps;
  Meeting everyone{};
  uint32_t current = 0;
  jmp_buf scheduler{};
  ucontext_t entry{};
  // See `countTurns`.
  uint64_t *busyTurns = nullptr, *idleTurns = nullptr;
};

thread_local Block* running;

void yield(uint32_t pauses) {
  Coroutine& self = running->threads[running->current];
  self.pauses = pauses;
  if (_setjmp(self.place) == 0) _longjmp(running->scheduler, 1);
}

void meet(Meeting& meeting, uint32_t members) {
  if (++meeting.arrived == members) {
    meeting = {0, meeting.held + 1};
  } else {
    Coroutine& self = running->threads[running->current];
    self.awaited = &meeting;
    self.heldOnArrival = meeting.held;
  }
  yield(0);
}

void threadMain() {
  running->body(running->argument);
  Coroutine& self = running->threads[running->current];
  self.finished = true;
  yield(0);
}

void idle(uint32_t pauses) {
  if (pauses <= kPausesBeforeSleep) {
    sched_yield();
    return;
  }
  timespec nap{0, std::min(pauses * 5000L, kLongestSleepNs)};
  nanosleep(&nap, nullptr);
}

// Returns when the thread yields.
void resume(Coroutine& thread, char* stack) {
  if (_setjmp(running->scheduler) != 0) return;
  if (thread.started) _longjmp(thread.place, 1);
  thread.started = true;
  running->entry.uc_stack = {stack, 0, Stacks::kBytes};
  makecontext(&running->entry, threadMain, 0);
  setcontext(&running->entry);
}

void countTurn(const Block& block, uint32_t fewestPauses) {
  const bool isTimed = std::exchange(device::hasReadClock, false);
  uint64_t* const count = fewestPauses > 1 && !isTimed ? block.idleTurns : block.busyTurns;
  if (count) device::storeRelaxed(count, device::loadRelaxed(count) + 1);
}

void runBlock(Block block) {
  running = &block;
  const size_t count = block.threads.size();
  const Stacks stacks(count);
  getcontext(&block.entry);
  for (size_t unfinished = count; unfinished > 0;) {
    uint32_t fewestPauses = UINT32_MAX;
    for (block.current = 0; block.current < count; block.current++) {
      Coroutine& thread = block.threads[block.current];
      if (!thread.runnable()) continue;
      thread.awaited = nullptr;
      resume(thread, stacks[block.current]);
      fewestPauses = std::min(fewestPauses, thread.pauses);
      unfinished -= thread.finished;
    }
    countTurn(block, fewestPauses);
    if (fewestPauses > 0) idle(fewestPauses);
  }
}

}  // namespace

namespace device {

uint32_t thread() { return running->current; }
uint32_t threads() { return running->threads.size(); }
uint32_t block() { return running->index; }
void syncBlock() { meet(running->everyone, threads()); }
void syncWarp() { meet(running->warps[thread() / kWarpSize].meeting, kWarpSize); }

const uint64_t* gatherWarp(uint64_t value) {
  Warp& warp = running->warps[thread() / kWarpSize];
  uint64_t* row = warp.offers[warp.meeting.held % 2];
  row[thread() % kWarpSize] = value;
  syncWarp();
  return row;
}

uint64_t convergedLanes() {
  Warp& warp = running->warps[thread() / kWarpSize];
  const uint64_t own = uint64_t{1} << thread() % kWarpSize;
  warp.arriving |= own;
  yield(0);
  // The first to be resumed closes the group. Every other thread has had a turn by then.
  if ((warp.leaving & own) == 0) warp.converged = warp.leaving = std::exchange(warp.arriving, 0);
  warp.leaving &= ~own;
  return warp.converged;
}

void countTurns(uint64_t* busy, uint64_t* idle) {
  running->busyTurns = busy;
  running->idleTurns = idle;
}

void Backoff::pause() { yield(++pauses); }

void runGrid(uint32_t blocks, uint32_t threads, void (*body)(void*), void* argument) noexcept {
  std::vector<std::thread> workers;
  for (uint32_t index = 0; index < blocks; index++) {
    workers.emplace_back(runBlock, Block{body, argument, index, std::vector<Coroutine>(threads),
                                         std::vector<Warp>(threads / kWarpSize)});
  }
  for (std::thread& worker : workers) worker.join();
}

}  // namespace device
