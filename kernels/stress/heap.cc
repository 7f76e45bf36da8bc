// Threads allocate, fill and hand on blocks, in a roomy heap and in one that keeps running out.
// The blocks are touched with plain accesses, so an overlap or a missing fence is a data race.
#include "../heap/heap.h"

#include <cstring>
#include <random>
#include <vector>

#include "stress.h"

namespace {

// A block starts with its size.
void release(const Heap& heap, char* block) {
  if (!block) return;
  uint32_t bytes;
  std::memcpy(&bytes, block, sizeof bytes);
  for (uint32_t at = sizeof bytes; at < bytes; at += 7) REQUIRE(block[at] == char(bytes));
  heap.free(block);
}

// Gives how many requests got null.
uint64_t churn(uint64_t heapBytes) {
  void* memory = std::memset(std::aligned_alloc(4096, heapBytes), 0, heapBytes);
  const Heap heap(memory, heapBytes);
  std::vector<char*> shelf(1500);
  uint64_t nulls = 0;
  onEveryThread([&](uint32_t index) {
    std::minstd_rand random(index + 1);
    for (int round = 0; round < 24; round++) {
      const uint32_t bytes = 4 + random() % (random() % 50 ? 3068 >> random() % 4 : 40000);
      char* block =
          heap.allocate(round % 3 ? device::Lanes::alone() : device::Lanes::wholeWarp(), bytes);
      if (block) {
        std::memset(block, char(bytes), bytes);
        std::memcpy(block, &bytes, sizeof bytes);
      } else {
        __atomic_fetch_add(&nulls, 1, __ATOMIC_RELAXED);
      }
      release(heap, __atomic_exchange_n(&shelf[random() % shelf.size()], block, __ATOMIC_ACQ_REL));
    }
  });
  // Trimming renumbers the slabs that are still in use.
  REQUIRE(heap.trim() > 0);
  onEveryThread([&](uint32_t) { heap.free(heap.allocate(device::Lanes::wholeWarp(), 2000)); });
  for (char* block : shelf) release(heap, block);
  REQUIRE(heap.smallBlocks() == 0 && heap.largeBlocks() == 0 && heap.trim() == 0);
  std::free(memory);
  return nulls;
}

}  // namespace

int main() {
  REQUIRE(churn(16 << 20) == 0);
  REQUIRE(churn(512 << 10) > 0);
}
