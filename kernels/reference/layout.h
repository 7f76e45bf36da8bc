// The memory that the reference's device code shares with its host side. Rust's view is generated
// from this file.
#pragma once
#include <stdint.h>

typedef uint32_t ncclGinSignal_t;
typedef uint32_t ncclGinCounter_t;
typedef uint32_t ncclDevResourceHandle;  // A byte offset into the devComm's resource window.

// The planted faults that device code has to act out; see `Fault` in Rust.
struct Defects {
  bool contextAlias, noopWait, noopBarrier, noopFence, noopReset, stuckShadow, ignoreBits;
  bool hideTimeout, spillDescriptor, skewPointer, byteSymPtr;
};

struct ncclWindow_vidmem {
  char* const* lsaBases;  // Where each rank of this node has the window, in this process.
  int32_t lsaRank;
  int32_t worldRank;
  uint32_t region;  // The NIC's name for it.
  Defects defects;
};
typedef ncclWindow_vidmem* ncclWindow_t;

// Barrier `index` has a signal for each rank of its team, from firstSignal + index * ranks on.
struct ncclGinBarrierHandle {
  ncclGinSignal_t firstSignal;
};

// Barrier `index` has word `index` of every rank's buffer.
struct ncclLsaBarrierHandle {
  ncclDevResourceHandle buffer;
};

enum class Request : uint32_t { Put, PutInline, Signal, Get };

// One request to the proxy.
struct Descriptor {
  Request request;
  uint32_t context;
  uint32_t peer;
  uint32_t localRegion;
  uint32_t remoteRegion;
  uint64_t localOffset;  // For PutInline, the value.
  uint64_t remoteOffset;
  uint64_t bytes;
  bool hasSignal;
  bool strong;
  bool indexed;  // Then signalOffset is a signal's id.
  uint32_t signalRegion;
  uint64_t signalOffset;
  uint64_t addend;
  bool hasCounter;
  ncclGinCounter_t counter;
};

// `turn` is the ticket that may write the slot, or that ticket plus 1 once it has.
struct Slot {
  uint64_t turn;
  Descriptor descriptor;
};

// The requests of one context to one peer. Both values are a ticket plus 1.
struct Lane {
  uint64_t lastPosted;
  uint64_t retired;  // Every request of the lane up to this one is complete.
};

const uint64_t RING_SLOTS = 256;

struct Ring {
  uint64_t nextTicket;
  Slot slots[RING_SLOTS];
};

struct ncclDevComm {
  int32_t rank, nRanks;
  int32_t lsaRank, lsaSize;
  uint32_t ginContextCount;
  int32_t ginSignalCount, ginCounterCount;
  int32_t connectionStride;  // 0 if only some pairs of ranks are connected.
  bool strongByDefault;
  Defects defects;

  Ring* ring;
  Lane* lanes;
  uint64_t* signals;
  uint64_t* shadows;
  uint64_t* counters;
  ncclWindow_t resourceWindow;

  ncclLsaBarrierHandle lsaBarrier, hybridLsaBarrier;
  ncclGinBarrierHandle railGinBarrier, worldGinBarrier, hybridRailBarrier, hybridWorldBarrier;
};
