// What the host shares with kernels of NVSHMEM's API. Rust's view is generated from this file.
#pragma once

#include <stdint.h>

// Such a kernel's first argument. NVSHMEM keeps its state in globals, so only the reference has a
// use for it.
struct ShmemComm {
  const void* state;
};

// One transfer of a kernel's list. It has the same offset in the source and in the destination.
struct Piece {
  uint64_t offset;
  uint64_t bytes;
  int32_t pe;
  int32_t queuePair;  // A handle, for the calls that take one.
};

// The two ways to update a signal.
enum class SignalOp : uint32_t { Set, Add };

// The two calls that order operations.
enum class Order : uint32_t { Fence, Quiet };

// How a wait or a test compares a word with a value.
enum class Comparison : uint32_t { Equal, NotEqual, Greater, AtMost, Less, AtLeast };

// How many of several words must satisfy a wait or a test.
enum class Quorum : uint32_t { All, Any, Some };
