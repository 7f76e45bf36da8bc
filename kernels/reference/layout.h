// The memory that the reference's device code shares with its host side. Rust's view is generated
// from this file.
#pragma once
#include <stdint.h>

#include "../abi/defects.h"
#include "../abi/script.h"

typedef uint32_t ncclGinSignal_t;
typedef uint32_t ncclGinCounter_t;
typedef uint32_t ncclDevResourceHandle;  // A byte offset into the devComm's resource window.

struct ncclWindow_vidmem {
  char* const* lsaBases;  // Where each rank of this node has the window, in this process.
  int32_t lsaRank;
  int32_t worldRank;
  uint32_t region;  // The NIC's name for it.
  Defects defects;
};
typedef ncclWindow_vidmem* ncclWindow_t;

// Barrier `index` has two signals for each rank of its team, from firstSignal + 2 * index * ranks
// on.
struct ncclGinBarrierHandle {
  ncclGinSignal_t firstSignal;
};

// Barrier `index` has word `index` of every rank's buffer.
struct ncclLsaBarrierHandle {
  ncclDevResourceHandle buffer;
};

// A request in the ring is a header and then those of its operands that are not 0. Bit 0 of each
// word is 1 on even laps and 0 on odd ones, so the words themselves say that they have been
// written.
enum class Request : uint32_t {
  Put,
  PutInline,
  Signal,
  Get,
  GetScalars,
  Atomic,
  Fence,
  Quiet,
  Exit,
};

// A place is a region above OFFSET_BITS bits of offset.
enum class Operand : uint32_t {
  Remote,  // A place.
  Local,   // A place, an inline value, an atomic's operand or an exit status.
  Size,    // Bytes, a count of scalars, or what an atomic compares with.
  Cell,    // The place of a signal; in region 0, the offset is its id plus 1.
  Addend,
  Notify,  // The counter to raise or the first reply ticket, plus 1.
};
const uint32_t OPERANDS = 6;
const uint32_t OFFSET_BITS = 40;

// Where each field of a header starts, after the request's kind. PRESENT has a bit for each operand
// that follows, and TOPS its highest bit, which the lap flag has pushed out.
const uint32_t HEADER_PRESENT = 4, HEADER_TOPS = 10, HEADER_CONTEXT = 16, HEADER_PEER = 32,
               HEADER_WIDTH = 54, HEADER_ATOMIC = 58, HEADER_STRONG = 61;

const uint64_t RING_WORDS = 2048;
const uint64_t REPLY_SLOTS = 256;

struct Reply {
  uint64_t value;
  uint64_t sharers;
  uint64_t ticket;  // Plus 1, and written last.
};

// In host memory that kernels can reach.
struct Mailbox {
  alignas(128) uint64_t exit;  // Not 0 once a rank has asked for a global exit.
  alignas(128) uint64_t consumed;
  alignas(128) uint64_t ring[RING_WORDS];
  Reply replies[REPLY_SLOTS];
};

// In device memory, where atomics are quick.
struct Producers {
  alignas(128) uint64_t reserved;
  alignas(128) uint64_t consumed;  // The mailbox's, as last read.
  alignas(128) uint64_t replyTickets;
  uint64_t replyLaps[REPLY_SLOTS];
};

struct ncclDevComm {
  int32_t rank, nRanks;
  int32_t lsaRank, lsaSize;
  uint32_t ginContextCount;
  int32_t ginSignalCount, ginCounterCount;
  int32_t connectionStride;  // 0 if only some pairs of ranks are connected.
  bool strongByDefault;
  bool tracksRequests;  // If not, waiting for a flushAsync does nothing, as on EFA-GDA.
  Defects defects;

  Mailbox* mailbox;
  Producers* producers;
  // For each context and peer, the ring position after its last request, and after the last one up
  // to which all are complete.
  uint64_t* lastPosted;
  const uint64_t* retired;
  uint64_t* signals;
  uint64_t* shadows;
  uint64_t* counters;
  ncclWindow_t resourceWindow;

  ncclLsaBarrierHandle lsaBarrier, hybridLsaBarrier;
  ncclGinBarrierHandle railGinBarrier, worldGinBarrier, hybridRailBarrier, hybridWorldBarrier;
};

// Every PE from `start` on, `stride` apart, until there are `size`.
struct ShmemTeamShape {
  int32_t start, stride, size;
};

const uint32_t SHMEM_TEAMS = 8;

// What the reference's NVSHMEM keeps in device memory. A queue pair is a context of `comm`.
struct ShmemState {
  ncclDevComm comm;
  char* heap;
  uint32_t region;  // The NIC's name for the heap, which is the same on every rank.
  ShmemTeamShape teams[SHMEM_TEAMS];
};

// What a team's barrier keeps, at the start of the heap. Rounds use the two counts in turn.
struct ShmemMeeting {
  uint64_t rounds;
  uint64_t arrivals[2];
};
