// What every step needs: its arguments in the library's types, and a place for its result.
#pragma once
#include "../device/read_cell.h"

constexpr uint32_t kGuardWords = 32;

// Shared memory that is lent to the library.
struct Scratch {
  uint64_t guardBefore[kGuardWords];
  ncclGinDescriptorSmem descriptor;
  uint64_t guardAfter[kGuardWords];
#if HAS_GET
  ncclGinRequest_t requests[MAX_REQUESTS];
#endif
};

template <typename T>
DEVICE ncclSymPtr<T> symPtrTo(Place place) {
  return ncclSymPtr<T>(windowOf(place.window), place.offset);
}

DEVICE uint8_t* localBytes(Place place) {
  return static_cast<uint8_t*>(ncclGetLocalPointer(windowOf(place.window), place.offset));
}

// Whether one thread makes the call, with no optional argument.
DEVICE bool isPlain(const Step& step) {
  return step.form == Form::Plain && step.coop == Coop::Thread;
}

struct Call {
  const KernelComm& kernelComm;
  const Step& step;
  Outcome& outcome;
  Scratch& scratch;

  DEVICE ncclGin gin() const {
#if HAS_SHARING_MODES
    if (step.sharing != Sharing::Gpu) {
      return ncclGin(kernelComm.comm, step.context,
                     step.sharing == Sharing::Block ? NCCL_GIN_RESOURCE_SHARING_CTA
                                                    : NCCL_GIN_RESOURCE_SHARING_THREAD);
    }
#else
    if (step.sharing != Sharing::Gpu) unsupported();
#endif
    return ncclGin(kernelComm.comm, step.context);
  }

  DEVICE ncclTeam team() const {
    if (step.team == Team::Lsa) return ncclTeamLsa(kernelComm.comm);
    if (step.team == Team::Rail) return ncclTeamRail(kernelComm.comm);
    return ncclTeamWorld(kernelComm.comm);
  }

  DEVICE uint64_t read(const Cell& cell) const { return readCell(gin(), cell, step.bits); }

  DEVICE ncclGin_DescriptorSmem descriptor() const { return {&scratch.descriptor}; }

  DEVICE void give(uint64_t value, uint64_t detail = 0) const {
    if (device::thread() != 0) return;
    outcome.value = value;
    outcome.detail = detail;
  }

#if HAS_TIMED_BARRIERS
  // The threads of a coop need not agree that time ran out, so any one's word counts.
  DEVICE void giveTimed(ncclResult_t result) const {
    if (result != ncclSuccess) device::storeMax(&outcome.timeout, result == ncclTimeout ? 1 : 2);
  }
#endif

  DEVICE void unsupported() const { outcome.unsupported = true; }

  DEVICE Record* records() const { return symPtrTo<Record>(step.records).localPtr(); }

  // Neighbouring threads get neighbouring records.
  template <typename Body>
  DEVICE void forEachRecord(Body body) const {
    for (uint64_t i = 0; i < step.repeats && device::thread() < step.lanes; i++) {
      const uint64_t index = i * step.lanes + device::thread();
      body(index, records()[index]);
    }
  }

  DEVICE device::Lanes lanes() const {
    return step.coop == Coop::Warp ? device::Lanes::wholeWarp() : device::Lanes::alone();
  }

  // Runs `body` on the threads that the step names, with their coop.
  template <typename Body>
  DEVICE void together(Body body) const {
    if (step.coop == Coop::Block) {
      body(ncclCoopCta());
    } else if (step.coop == Coop::Warp) {
      ncclCoopWarp warp;
      if (device::thread() < uint32_t(warp.size())) body(warp);
    } else if (device::thread() < step.lanes) {
      body(ncclCoopThread());
    }
  }
};

// Defines the function that carries out the steps of one file; see handlers.h.
#define HANDLER(name) DEVICE_LINKED void name##_handler(const Call& call)
