// Steps on the device heap, which is the step's destination. A record holds the size to ask for,
// then the block's offset in the window.
#include "../device/pattern.h"
#include "../heap/heap.h"
#include "call.h"

DEVICE Heap heapOf(const Call& call) {
#if IS_REFERENCE
  return Heap(localBytes(call.step.dst), call.step.bytes, call.kernelComm.comm.defects);
#else
  return Heap(localBytes(call.step.dst), call.step.bytes);
#endif
}

// A block is filled with a pattern of its own, of which this is byte `at`.
DEVICE uint8_t markOf(const Step& step, uint64_t record, uint64_t at) {
  return uint8_t(patternWord(step.records.offset + record * sizeof(Record), at / 8) >> at % 8 * 8);
}

// One thread would take seconds over every byte of a block of megabytes.
DEVICE uint64_t markSpacing(const Record& record) { return 1 + record.first / 32768; }

// Counts the requests that got null.
DEVICE_OUTLINED void allocateBlocks(const Call& call) {
  const Heap heap = heapOf(call);
  char* const window = static_cast<char*>(ncclGetLocalPointer(windowOf(call.step.dst.window), 0));
  call.forEachRecord([&](uint64_t index, Record& record) {
    char* block = heap.allocate(call.lanes(), record.first);
    record.second = block ? block - window : NO_BLOCK;
    if (!block) device::add(&call.outcome.value, 1);
    for (uint64_t at = 0; block && at < record.first; at += markSpacing(record))
      block[at] = markOf(call.step, index, at);
  });
}

// Counts the blocks that were written to while they lived. Records are taken last first, so a block
// is freed by another thread than the one that allocated it. The detail counts the records that
// point outside the heap, which the host cannot check: an earlier step may have written them.
DEVICE_OUTLINED void freeBlocks(const Call& call) {
  const Heap heap = heapOf(call);
  char* const window = static_cast<char*>(ncclGetLocalPointer(windowOf(call.step.dst.window), 0));
  call.forEachRecord([&](uint64_t own, Record&) {
    const uint64_t index = uint64_t{call.step.lanes} * call.step.repeats - 1 - own;
    const Record record = call.records()[index];
    if (record.second == NO_BLOCK) return;
    const uint64_t end = call.step.dst.offset + call.step.bytes;
    const bool fits = record.second < end && record.first <= end - record.second;
    if (!fits || !heap.contains(window + record.second))
      return void(device::add(&call.outcome.detail, 1));
    char* block = window + record.second;
    bool intact = true;
    for (uint64_t at = 0; at < record.first; at += markSpacing(record)) {
      intact &= uint8_t(block[at]) == markOf(call.step, index, at);
    }
    if (!intact) device::add(&call.outcome.value, 1);
    heap.free(block);
  });
}

DEVICE_OUTLINED uint64_t surveyHeap(const Call& call) {
  const Heap heap = heapOf(call);
  if (call.step.code == Code::CountSmall) return heap.smallBlocks();
  return call.step.code == Code::CountLarge ? heap.largeBlocks() : heap.trim();
}

HANDLER(heap) {
  if (call.step.code == Code::Allocate) return allocateBlocks(call);
  if (call.step.code == Code::Free) return freeBlocks(call);
  if (device::thread() < call.step.lanes) call.give(surveyHeap(call));
}
