// What the callbacks of `check` (probe/callbacks.cu) share with the host.
#pragma once

#include <stdint.h>

constexpr uint32_t PROBE_RING_RECORDS = 1 << 17;
constexpr uint32_t PROBE_RANGES = 4096;
constexpr uint32_t PROBE_CACHE_ENTRIES = 1 << 16;
constexpr uint32_t PROBE_SPARES = 1024;
// Kernels that run at once must differ in their numbers modulo this.
constexpr uint32_t PROBE_LAUNCH_SLOTS = 1 << 14;
// A launch's user data is the address of a ProbeTable, with the launch's number from this bit up.
constexpr uint32_t PROBE_LAUNCH_SHIFT = 48;

// The kinds of record.
constexpr uint16_t PROBE_READ = 1;
constexpr uint16_t PROBE_WRITE = 2;
constexpr uint16_t PROBE_ATOMIC = 3;
// The two stores that give a request in one of NCCL's queues its ids and its operation.
constexpr uint16_t PROBE_IDS = 4;
constexpr uint16_t PROBE_OPERATION = 5;
constexpr uint16_t PROBE_KERNEL_BEGAN = 6;
constexpr uint16_t PROBE_KERNEL_ENDED = 7;
// Added to a read or a write that copies between global and shared memory.
constexpr uint16_t PROBE_COPY = 8;
// The raise that the ring asked for has been made.
constexpr uint16_t PROBE_RAISED = 16;

// Of a slot in those queues, and where in it those stores go.
constexpr uint32_t PROBE_SLOT_BYTES = 128;
constexpr uint32_t PROBE_IDS_AT = 32;
constexpr uint32_t PROBE_OPERATION_AT = 48;

// Each 16 bytes are stored at once, and end in the ring's lap, counted from 1. So a record is whole
// when its three laps are right, and needs no fence.
struct alignas(16) ProbeRecord {
  uint64_t address;
  uint16_t launch;
  uint16_t kind;
  uint16_t unused;
  uint16_t firstLap;

  // How many bytes the access has. For a request, the last 8 of the 16 that were stored.
  uint64_t value;
  // Its index in the grid.
  uint32_t thread;
  // How many of the thread's accesses like this were dropped since its last record of one.
  uint16_t repeats;
  uint16_t secondLap;

  uint64_t pc;
  uint32_t epochLow;
  uint16_t epochHigh;
  uint16_t thirdLap;
};

// In host memory. The GPU writes its records, and `check` reads them.
struct ProbeRing {
  // How many records have been read.
  alignas(128) uint64_t tail;
  // How many kernels the process has launched.
  alignas(128) uint64_t launches;
  // It changes about once a millisecond while kernels store to memory that is not watched.
  alignas(128) uint64_t busy;
  // How many calls of the driver the program has begun, and how many of those have returned.
  alignas(128) uint64_t callsBegun;
  uint64_t callsEnded;
  // After a deadlock, `check` has a thread that spins on the word at `raiseAt` add `raiseBy` to it.
  // This counts those requests. From the first on, no kernel ends.
  alignas(128) uint64_t raises;
  uint64_t raiseAt;
  uint64_t raiseBy;
  alignas(128) ProbeRecord records[PROBE_RING_RECORDS];
};

// An access that a thread has made, when it last did, and how many of them have been dropped.
struct alignas(16) ProbeRepeats {
  uint64_t key;
  uint32_t epoch;
  uint32_t count;
};

// In GPU memory. It starts as zeros.
struct ProbeState {
  // How many records have been given a place.
  alignas(128) uint64_t head;
  // What the ring's tail was when a thread last crossed the bus for it.
  alignas(128) uint64_t knownTail;
  // A copy of the ring's.
  alignas(128) uint64_t busy;
  // The last reading of the epoch. Below that, a count of the starts and the ends of readings,
  // which is odd during one. As one word they need no fence.
  alignas(128) uint64_t reading;
  // How many of the ring's raises have been made.
  alignas(128) uint64_t raises;
  // By launch, how many of its threads have ended.
  alignas(128) uint64_t ended[PROBE_LAUNCH_SLOTS];
  // Two caches, by hash. An entry that is pushed out costs only a record too many.
  ProbeRepeats repeats[PROBE_CACHE_ENTRIES];
  uint64_t recorded[PROBE_CACHE_ENTRIES];
  // What lanes write to when they have nothing to write. Warps take different ones, for speed.
  alignas(128) uint64_t spare[PROBE_SPARES][4];
};

// What is recorded of the accesses to a range.
enum class ProbeWatch : uint32_t {
  All,
  // All, and at once: the kernel is about to fault.
  Fatal,
  Requests,
};

struct ProbeRange {
  uint64_t start;
  uint64_t end;
  ProbeWatch watch;
};

// In GPU memory. It does not change while a kernel may be using it.
struct ProbeTable {
  ProbeState* state;
  ProbeRing* ring;
  const uint64_t* epoch;
  uint32_t rangeCount;
  // They ascend, and do not overlap.
  ProbeRange ranges[PROBE_RANGES];
};
