// The stacks of a block's coroutines. Each has a guard below it, so an overflow is a SIGSEGV.
#pragma once
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <vector>

// Guarding a stack takes two system calls, so stacks are kept for later launches.
class Stacks {
 public:
  static constexpr size_t kBytes = 64 << 10;

  explicit Stacks(size_t count) {
    const std::lock_guard<std::mutex> lock(pool().mutex);
    std::vector<char*>& spare = pool().spare;
    for (; held_.size() < count && !spare.empty(); spare.pop_back()) held_.push_back(spare.back());
    while (held_.size() < count) held_.push_back(map());
  }

  ~Stacks() {
    const std::lock_guard<std::mutex> lock(pool().mutex);
    pool().spare.insert(pool().spare.end(), held_.begin(), held_.end());
  }

  Stacks(const Stacks&) = delete;
  Stacks& operator=(const Stacks&) = delete;

  // The stack's lowest address.
  char* operator[](size_t index) const { return held_[index]; }

 private:
  // Whole pages on every system, and too wide for a frame to step over.
  static constexpr size_t kGuardBytes = 64 << 10;

  struct Pool {
    std::mutex mutex;
    std::vector<char*> spare;
  };

  std::vector<char*> held_;

  // Never destroyed, because a process may exit while a kernel still runs.
  static Pool& pool() {
    static Pool* const pool = new Pool;
    return *pool;
  }

  static char* map() {
    char* const guard = static_cast<char*>(mmap(nullptr, kGuardBytes + kBytes, PROT_NONE,
                                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0));
    if (guard == MAP_FAILED || mprotect(guard + kGuardBytes, kBytes, PROT_READ | PROT_WRITE) != 0) {
      perror("cannot map a coroutine's stack");
      abort();
    }
    return guard + kGuardBytes;
  }
};
