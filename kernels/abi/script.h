// What the host hands to a kernel, and what comes back. Rust's view is generated from this file.
#pragma once
#include <stdint.h>

enum class Code : uint32_t {
  Put,
  PutValue,
  Signal,
  Get,
  Flush,
  FlushAsync,
  WaitRequest,
  Wait,
  Poll,
  Read,
  Reset,
  Audit,
  ResetAll,
  RaiseShadow,
  WriteShadow,
  ReadShadow,
  MeetShadow,
  FollowShadow,
  Barrier,
  Fill,
  Verify,
  Store,
  Delay,
  Query,
  Allocate,
  Free,
  CountSmall,
  CountLarge,
  Trim,
  TimedLoop,
  // The arguments of a case's own kernel that no step above describes.
  Peer,
  Team,
  Argument,
};

// The threads of a block that make a call together.
enum class Coop : uint32_t { Thread, Warp, Block };

enum class Team : uint32_t { World, Lsa, Rail };

enum class Sharing : uint32_t { Gpu, Block, Thread };

// Which overload of a call is used.
enum class Form : uint32_t {
  Plain,         // Optional arguments left out.
  Typed,         // Through ncclSymPtr.
  AllArguments,  // Optional arguments given, a descriptor in shared memory among them.
  Timed,         // With a time limit.
  DefaultFence,  // A barrier with no fence argument.
  Function,      // A barrier with no session.
  Split,         // A barrier in its two halves.
};

enum class CellKind : uint32_t { None, Signal, VaSignal, Counter, Word };

// A signal, a counter, or a word of NVSHMEM's heap. `index` is a byte offset into `window` for a VA
// signal or a word, else an id.
struct Cell {
  CellKind kind;
  uint64_t window;
  uint64_t index;
};

// Default means the action types without a Strong or Weak prefix.
enum class Strength : uint32_t { Default, Strong, Weak };

enum class ValueType : uint32_t { U8, I8, U16, I16, U32, I32, U64, I64, F32, F64 };

// The Own kinds use handles from the resource requirement list, not the devComm's built-in ones.
enum class BarrierKind : uint32_t {
  Lsa,
  OwnLsa,
  Rail,
  World,
  OwnWorld,
  Hybrid,
  HybridLsa,
  HybridRail,
  OwnHybrid,
};

enum class Fence : uint32_t { None, Put, Get, PutAndGet };

// The ways to get a pointer into the window of a rank on the same node.
enum class PointerKind : uint32_t { Lsa, World, InTeam, SymLsa, SymWorld, SymInTeam };

enum class Query : uint32_t {
  TeamSize,
  TeamRank,
  TeamStride,
  RankToWorld,
  Pointer,
  SymPtrForward,
  SymPtrBackward,
  SymPtrDistance,
  SymPtrEqual,
  WriteBuffer,
  ReadBuffer,
};

// Swap is a Set that fetches.
enum class AtomicOp : uint32_t { Add, Increment, Set, CompareSwap, And, Or, Xor };

// One round of a timed loop.
enum class TimedLoop : uint32_t {
  Ping,     // A put with a signal, then a wait for the answer.
  Pong,     // That answer.
  Counter,  // A put, and a wait for its counter.
  Stream,   // Many puts and a flush; with a cell, also a signal and a wait for the answer.
  Get,      // A get and a flush.
  Barrier,
  Alltoall,
};

// The arguments and results of one of a step's calls, in a window.
struct Record {
  uint64_t first;
  uint64_t second;
};

const uint64_t NO_BLOCK = 0xFFFFFFFFFFFFFFFF;

struct Place {
  uint64_t window;
  uint64_t offset;
};

// Bytes that can be recomputed: those of pattern `key` from `origin` on or, if `literal`, `key`.
struct Content {
  uint64_t key;
  uint64_t origin;
  bool literal;
};

// One call of the device API, or one action of the suite's own between such calls.
struct Step {
  Code code;
  Form form;
  Coop coop;
  Sharing sharing;
  uint32_t context;
  Team team;
  int32_t peer;  // In `team`. For a wait, the world rank it depends on, or -1 for several.

  Place dst;
  Place src;
  uint64_t bytes;
  Content content;
  ValueType valueType;
  uint32_t optFlags;

  Cell cell;  // The signal to raise, or the cell to wait for, read or reset.
  Strength strength;
  bool add;
  uint64_t value;  // The addend, the least value awaited, or a count.
  uint32_t bits;   // 0 leaves the argument out.
  Cell counter;
  bool weakCounter;

  // Each of `lanes` threads makes the call `repeats` times, `stride` bytes further each time.
  uint32_t lanes;
  uint32_t repeats;
  uint64_t stride;

  BarrierKind barrier;
  Fence fence;
  bool allContexts;
  uint32_t index;  // Of a barrier or a request.

  Place records;
  TimedLoop loopKind;

  PointerKind pointer;
  Query query;
  uint64_t duration;  // Cycles for a Timed form, else nanoseconds.
};

struct Outcome {
  uint64_t value;    // What was read, or how many things were wrong.
  uint64_t detail;   // A second result, or the complement of where the first wrong thing is.
  uint64_t timeout;  // 1 if a timed call reported its timeout, 2 for any other failure.
  bool unsupported;  // The kernel has no such call, or this release has not.
  bool guardBroken;  // The call wrote outside its descriptor.
};

enum class Progress : uint32_t { NotStarted, Running, Finished };

// What a block is doing, in memory that the supervisor can read when the kernel hangs.
struct Note {
  uint64_t progress;
  uint64_t step;
  uint64_t line;  // Of a case's own kernel, or 0.
  uint64_t code;
  uint64_t context;
  uint64_t peer;
  uint64_t cellKind;
  uint64_t cellIndex;
  uint64_t wanted;
  uint64_t seen;
  uint64_t duration;  // The step's. If it is not 0, the step ends by itself.

  // What tells a block that waits in vain from one that is slow.
  uint64_t moves;      // Changes whenever the block is seen to get on.
  uint64_t idleTurns;  // On the CPU: turns in which its threads only polled, and read no clock.
  uint64_t runTime;    // On a GPU: nanoseconds for which the GPU has really run the kernel.
};

// Every block must be resident at once, since blocks wait for each other through their peers.
const uint32_t MAX_BLOCKS = 32;
const uint32_t MAX_THREADS = 512;
// Blocks are whole warps on every device.
const uint32_t WIDEST_WARP = 64;
const uint32_t MAX_REQUESTS = 16;

// Block b runs steps [starts[b], starts[b + 1]). One more block, the last, watches the others.
struct Launch {
  const Step* steps;
  Outcome* outcomes;
  Note* notes;
  uint64_t* finishedBlocks;
  uint32_t blocks;
  uint32_t starts[MAX_BLOCKS + 1];
};
