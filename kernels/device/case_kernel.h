// What a case's own kernel of GIN is written with, beside arguments.h; see docs/writing-a-case.md.
#pragma once
#include "arguments.h"
#include "pattern.h"
#include "read_cell.h"

// Defines a kernel. Beside its arguments it gets `comm`, the devComm, and `context`, the index of
// the context that the case has chosen for this block.
#define CASE_KERNEL(name, ...)                                                             \
  DEVICE void name([[maybe_unused]] const ncclDevComm& comm, [[maybe_unused]] int context, \
                   __VA_ARGS__)

// The handles that were made with a kernel's `comm`, which is the first member of this.
DEVICE const KernelComm& kernelCommOf(const ncclDevComm& comm) {
  return reinterpret_cast<const KernelComm&>(comm);
}

// A range of a window.
struct Span {
  ncclWindow_t window;
  size_t offset, bytes;

  DEVICE explicit Span(Slot slot)
      : window(windowOf(slot.step().dst.window)),
        offset(slot.step().dst.offset),
        bytes(slot.step().bytes) {}

  DEVICE uint64_t* words() const {
    return static_cast<uint64_t*>(ncclGetLocalPointer(window, offset));
  }
};

// A range that the kernel overwrites with a pattern.
struct Written : Span {
  Content content;

  DEVICE explicit Written(Slot slot) : Span(slot), content(slot.step().content) {}

  // The threads of `coop` share the work, and do not meet.
  template <typename Group>
  DEVICE void fill(Group coop) const {
    uint64_t* const to = words();
    for (size_t i = coop.thread_rank(); i < bytes / 8; i += coop.size()) {
      device::storeCached(to + i, contentAt(content, 8 * i));
    }
  }
};

// A range, and what it holds by the time that the kernel checks it.
struct Holds : Span {
  Content content;
  Outcome& outcome;

  DEVICE explicit Holds(Slot slot)
      : Span(slot), content(slot.step().content), outcome(slot.outcome()) {}

  // The threads of `coop` share the work, and do not meet. The end is the likeliest part to be
  // late, so it comes first.
  template <typename Group>
  DEVICE void check(Group coop) const {
    const uint64_t* const from = words();
    WrongBytes wrong;
    for (int64_t i = int64_t(bytes / 8) - 1 - coop.thread_rank(); i >= 0; i -= coop.size()) {
      wrong.compare(8 * i, 8, device::loadCached(from + i), contentAt(content, 8 * i));
    }
    wrong.addTo(outcome);
  }
};

// The same, for data that comes during the launch. The host checks it too.
using Arrives = Holds;

// A signal or a counter, and the value that it reaches. It has an `id`, or as a VA signal a
// `window` and an `offset`.
struct Awaited : Noted {
  uint32_t id;
  ncclWindow_t window;
  size_t offset;
  uint64_t value;

  DEVICE explicit Awaited(Slot slot)
      : Noted{slot},
        id(slot.step().cell.index),
        window(windowOf(slot.step().cell.window)),
        offset(slot.step().cell.index),
        value(slot.step().value) {}
};

// One of the devComm's barriers.
struct Barrier : Noted {
  BarrierKind kind;
  uint32_t index;

  DEVICE explicit Barrier(Slot slot)
      : Noted{slot}, kind(slot.step().barrier), index(slot.step().index) {}
};

// What every kernel of GIN starts as. `body` gets the context, and the index of the block's first
// argument.
template <typename Body>
DEVICE void runCaseKernel(const ncclDevComm& comm, const Launch& launch, Body body) {
  if (device::block() < launch.blocks) {
    runBlock(launch, [&](uint32_t first) { body(launch.steps[first].context, first); });
  } else if (device::thread() == 0) {
    watch(comm, launch);
  }
}
