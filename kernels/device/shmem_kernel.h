// What a case's kernel of NVSHMEM's API is written with, beside arguments.h; see
// docs/writing-a-case.md.
#pragma once

#include <nvshmem.h>
#include <nvshmemx.h>

#include "../abi/shmem.h"
#include "arguments.h"
#include "pattern.h"

#define HAS_QUEUE_PAIRS (NVSHMEM_VENDOR_VERSION >= 30500)

// Defines a kernel.
#define SHMEM_KERNEL(name, ...) DEVICE void name(__VA_ARGS__)

// Calls `THREAD_FORM`, `STEM_warp` or `STEM_block`, as `by` says.
#define CALL_FORM_BY(by, THREAD_FORM, STEM, ...)   \
  ((by) == Coop::Thread ? THREAD_FORM(__VA_ARGS__) \
   : (by) == Coop::Warp ? STEM##_warp(__VA_ARGS__) \
                        : STEM##_block(__VA_ARGS__))

// Calls `nvshmem_NAME`, `nvshmemx_NAME_warp` or `nvshmemx_NAME_block`.
#define CALL_BY(by, NAME, ...) CALL_FORM_BY(by, nvshmem_##NAME, nvshmemx_##NAME, __VA_ARGS__)

// The same for the calls on queue pairs, which are all extensions.
#define CALL_QP_BY(by, NAME, ...) \
  CALL_FORM_BY(by, nvshmemx_qp_##NAME, nvshmemx_qp_##NAME, __VA_ARGS__)

// With `nbi`, `CALL` is given the name of the call's form that does not block.
#define MAYBE_NBI(nbi, CALL, by, NAME, ...) \
  ((nbi) ? CALL(by, NAME##_nbi, __VA_ARGS__) : CALL(by, NAME, __VA_ARGS__))

// GIN's kernels have types of the same names, and both are linked into one executable.
inline namespace shmem_arguments {

// The threads of a block that make a call together, and which such group of the block they are.
struct Group {
  uint32_t rank, size, index, count;

  DEVICE explicit Group(Coop by)
      : size(by == Coop::Thread ? 1
             : by == Coop::Warp ? device::kWarpSize
                                : device::threads()) {
    rank = device::thread() % size;
    index = device::thread() / size;
    count = device::threads() / size;
  }
};

// A range of the symmetric heap.
struct Span {
  uint8_t* at;
  size_t bytes;

  DEVICE explicit Span(Slot slot)
      : at(reinterpret_cast<uint8_t*>(slot.step().dst.window + slot.step().dst.offset)),
        bytes(slot.step().bytes) {}

  template <typename T>
  DEVICE T* as(size_t offset = 0) const {
    return reinterpret_cast<T*>(at + offset);
  }
};

// A range that the kernel overwrites with a pattern.
struct Written : Span {
  Content content;

  DEVICE explicit Written(Slot slot) : Span(slot), content(slot.step().content) {}

  // Writes `count` bytes from `offset` on. The threads of the group share the work, and do not
  // meet.
  DEVICE void fill(Coop by, size_t offset, size_t count) const {
    const Group group(by);
    for (size_t done = 8 * group.rank; done < count; done += 8 * group.size) {
      const size_t left = count - done;
      storePiece(at + offset + done, left < 8 ? left : 8, contentAt(content, offset + done));
    }
  }

  DEVICE void fill(Coop by) const { fill(by, 0, bytes); }
};

// A range, and what it holds by the time that the kernel checks it.
struct Holds : Span {
  Content content;
  Outcome& outcome;

  DEVICE explicit Holds(Slot slot)
      : Span(slot), content(slot.step().content), outcome(slot.outcome()) {}

  // Checks `count` bytes from `offset` on. The threads of the group share the work, and do not
  // meet. The end is the likeliest part to be late, so it comes first.
  DEVICE void check(Coop by, size_t offset, size_t count) const {
    const Group group(by);
    WrongBytes wrong;
    for (int64_t word = int64_t(count + 7) / 8 - 1 - group.rank; word >= 0; word -= group.size) {
      const size_t from = offset + 8 * word, left = count - 8 * word, width = left < 8 ? left : 8;
      wrong.compare(from, width, loadPiece(at + from, width), contentAt(content, from));
    }
    wrong.addTo(outcome);
  }

  DEVICE void check(Coop by) const { check(by, 0, bytes); }
};

// The same, for data that comes during the launch. The host checks it too.
using Arrives = Holds;

// Words that other PEs update, and the value that each has after the launch.
struct Flags {
  Slot slot;
  uint64_t* words;
  size_t count;
  uint64_t value;

  DEVICE explicit Flags(Slot slot)
      : slot(slot),
        words(Span(slot).as<uint64_t>()),
        count(slot.step().bytes / 8),
        value(slot.step().value) {}

  // Call it before waiting for word `index`, so that the report of a hang names it and its line.
  DEVICE void note(size_t index = 0, uint32_t line = __builtin_LINE()) const {
    if (device::thread() != 0) return;
    noteStep(slot.note(), slot.index, slot.step(), line);
    device::storeRelaxed(&slot.note().cellIndex, slot.step().cell.index + 8 * index);
  }
};

// A list of transfers.
struct Pieces : Noted {
  const Piece* all;
  size_t count;

  DEVICE explicit Pieces(Slot slot)
      : Noted{slot}, all(Span(slot).as<Piece>()), count(slot.step().bytes / sizeof(Piece)) {}

  // Deals the pieces out to the block's groups in turn. `body` gets each, and its index. The lanes
  // of a warp start each call together, so that the library may combine their work.
  template <typename Body>
  DEVICE void deal(Coop by, Body body, uint32_t line = __builtin_LINE()) const {
    const Group group(by);
    if (device::thread() == 0) note(line);
    for (size_t first = 0; first < count; first += group.count) {
      const size_t index = first + group.index;
      const Piece piece = all[index < count ? index : 0];
      device::syncWarp();
      if (index < count) body(piece, index);
    }
  }

  // Has the whole block check the pieces for `pe`. All PEs have alike lists, so those are the
  // pieces that come from as far the other way.
  DEVICE void check(const Holds& dst, int pe) const {
    for (size_t i = 0; i < count; i++) {
      if (all[i].pe == pe) dst.check(Coop::Block, all[i].offset, all[i].bytes);
    }
  }
};

// The handle of a team that this PE may be in.
struct ShmemTeam : Noted {
  nvshmem_team_t handle;

  DEVICE explicit ShmemTeam(Slot slot) : Noted{slot}, handle(slot.step().value) {}
  DEVICE operator nvshmem_team_t() const { return handle; }
};

// Runs `body` on the block's first thread, between two meetings of them all.
template <typename Body>
DEVICE void onFirstThread(Body body) {
  device::syncBlock();
  if (device::thread() == 0) body();
  device::syncBlock();
}

// Has the whole block wait until word `index` of `flags` has reached its value.
DEVICE void awaitFlag(const Flags& flags, size_t index = 0, uint32_t line = __builtin_LINE()) {
  flags.note(index, line);
  onFirstThread(
      [&] { nvshmem_signal_wait_until(flags.words + index, NVSHMEM_CMP_GE, flags.value); });
}

// Long enough for a PE that is not late to get ahead, even one that takes turns with this on a GPU.
DEVICE void beLate() { device::sleep(8000000); }

DEVICE int codeOf(SignalOp op) {
  return op == SignalOp::Set ? NVSHMEM_SIGNAL_SET : NVSHMEM_SIGNAL_ADD;
}

// What every kernel starts as. `body` gets the index of the block's first argument. A quiet follows
// it, so that nothing is in flight when the host checks.
template <typename Body>
DEVICE void runShmemKernel([[maybe_unused]] const ShmemComm& comm, const Launch& launch,
                           Body body) {
  if (device::block() == launch.blocks) {
    const auto read = [](const Step& step, uint64_t offset) {
      return device::loadRelaxed(reinterpret_cast<const uint64_t*>(step.cell.window + offset));
    };
    if (device::thread() == 0) watchWith(launch, read);
    return;
  }
#ifdef GIN_TESTS_REFERENCE
  reference::shmem::enter(comm);
#endif
  runBlock(launch, [&](uint32_t first) {
    body(first);
    device::syncBlock();
    if (device::thread() != 0) return;
    noteStep(launch.notes[device::block()], first, Step{Code::Flush, {}, {}, {}, 0, {}, -1});
    nvshmem_quiet();
  });
}

}  // namespace shmem_arguments
