// What every step needs: its arguments in the library's types, and a place for its result.
#pragma once
#include "../abi/script.h"
#include "portable.h"
#include "releases.h"

constexpr uint32_t kGuardWords = 32;
constexpr cuda::memory_order kAcquire = cuda::memory_order_acquire;

// Shared memory that is lent to the library.
struct Scratch {
  uint64_t guardBefore[kGuardWords];
  ncclGinDescriptorSmem descriptor;
  uint64_t guardAfter[kGuardWords];
#if HAS_GET
  ncclGinRequest_t requests[MAX_REQUESTS];
#endif
};

DEVICE ncclWindow_t windowOf(uint64_t handle) { return reinterpret_cast<ncclWindow_t>(handle); }

template <typename T>
DEVICE ncclSymPtr<T> symPtrTo(Place place) {
  return ncclSymPtr<T>(windowOf(place.window), place.offset);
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
