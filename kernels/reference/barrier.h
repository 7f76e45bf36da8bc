// Barriers within a node, over the network, and over both.
#pragma once
#include "gin.h"

enum class ncclGinFenceLevel : uint32_t { None = 0, Put = 1, Get = 2 };

DEVICE constexpr ncclGinFenceLevel operator|(ncclGinFenceLevel a, ncclGinFenceLevel b) {
  return ncclGinFenceLevel(uint32_t(a) | uint32_t(b));
}

namespace reference {

// Without the operator above, which is the device's: hipcc evaluates this on the host's side.
constexpr auto kFullFence =
    ncclGinFenceLevel(uint32_t(ncclGinFenceLevel::Put) | uint32_t(ncclGinFenceLevel::Get));

DEVICE bool includes(ncclGinFenceLevel fence, ncclGinFenceLevel part) {
  return (uint32_t(fence) & uint32_t(part)) != 0;
}

DEVICE ncclResult_t worst(ncclResult_t a, ncclResult_t b) { return a != ncclSuccess ? a : b; }

}  // namespace reference

// A rank counts its arrivals in its own word, which the others read where it lies.
template <typename Coop>
class ncclLsaBarrierSession {
 public:
  DEVICE ncclLsaBarrierSession(Coop, const ncclDevComm& comm, ncclTeam team,
                               ncclLsaBarrierHandle handle, uint32_t index)
      : comm_(comm), team_(team), offset_(handle.buffer + index * sizeof(uint64_t)) {}
  DEVICE ncclLsaBarrierSession(Coop coop, const ncclDevComm& comm, ncclTeamTagLsa, uint32_t index)
      : ncclLsaBarrierSession(coop, comm, ncclTeamLsa(comm), comm.lsaBarrier, index) {}

  DEVICE void arrive(Coop coop, cuda::memory_order) {
    reference::onLeader(comm_, coop, [&] {
      device::release();
      device::add(arrivals(team_.rank), 1);
    });
  }

  DEVICE ncclResult_t wait(Coop coop, cuda::memory_order, uint64_t timeoutCycles = UINT64_MAX) {
    return reference::meetOnLeader(comm_, coop, [&] {
      const uint64_t mine = device::loadAcquire(arrivals(team_.rank));
      int peer = 0;
      return reference::Deadline(comm_, timeoutCycles).await([&] {
        while (peer < team_.nRanks && device::loadAcquire(arrivals(peer)) >= mine) peer++;
        PLANTED(comm_, noopBarrier, return true);
        return peer == team_.nRanks;
      });
    });
  }

  DEVICE ncclResult_t sync(Coop coop, cuda::memory_order order,
                           uint64_t timeoutCycles = UINT64_MAX) {
    arrive(coop, order);
    return wait(coop, order, timeoutCycles);
  }

 private:
  const ncclDevComm& comm_;
  ncclTeam team_;
  size_t offset_;

  DEVICE uint64_t* arrivals(int peer) const {
    char* const base = comm_.resourceWindow->lsaBases[ncclTeamRankToLsa(comm_, team_, peer)];
    return reinterpret_cast<uint64_t*>(base + offset_);
  }
};

struct ncclGinAllContexts {
  const ncclDevComm& comm;
  DEVICE ncclGinAllContexts(const ncclDevComm& comm) : comm(comm) {}
};

// Every rank signals every rank, itself too, and counts its own arrivals in the shadow of the
// signal that it raises. Barriers with a Put fence count apart from those without, whose weak
// signals could overtake theirs.
template <typename Coop>
class ncclGinBarrierSession {
 public:
  DEVICE ncclGinBarrierSession(Coop, ncclGin gin, ncclTeam team, ncclGinBarrierHandle handle,
                               uint32_t index)
      : gin_(gin), team_(team), firstSignal_(handle.firstSignal + 2 * index * team.nRanks) {}
  DEVICE ncclGinBarrierSession(Coop coop, ncclGinAllContexts all, ncclTeam team,
                               ncclGinBarrierHandle handle, uint32_t index)
      : ncclGinBarrierSession(coop, ncclGin(all.comm, 0), team, handle, index) {
    contexts_ = all.comm.ginContextCount;
  }
  template <typename Contexts>
  DEVICE ncclGinBarrierSession(Coop coop, Contexts on, ncclTeamTagRail, uint32_t index)
      : ncclGinBarrierSession(coop, on, ncclTeamRail(on.comm), on.comm.railGinBarrier, index) {}
  template <typename Contexts>
  DEVICE ncclGinBarrierSession(Coop coop, Contexts on, ncclTeamTagWorld, uint32_t index)
      : ncclGinBarrierSession(coop, on, ncclTeamWorld(on.comm), on.comm.worldGinBarrier, index) {}

  DEVICE ncclResult_t sync(Coop coop, cuda::memory_order,
                           ncclGinFenceLevel fence = reference::kFullFence,
                           uint64_t timeoutCycles = UINT64_MAX) {
    return reference::meetOnLeader(gin_.comm, coop, [&] {
      const reference::Deadline deadline(gin_.comm, timeoutCycles);
      // Stores to local peers are announced by these signals too.
      device::release();
      PLANTED(gin_.comm, noopFence, fence = ncclGinFenceLevel::None);
      ncclResult_t result = ncclSuccess;
      for (uint32_t i = 0; i < contexts_; i++) announce(context(i), fence);
      for (uint32_t i = 0; i < contexts_; i++) {
        result = reference::worst(result, awaitTeam(context(i), fence, deadline));
        if (reference::includes(fence, ncclGinFenceLevel::Get)) {
          result = reference::worst(result, context(i).drain(deadline));
        }
      }
      return result;
    });
  }

 private:
  ncclGin gin_;
  ncclTeam team_;
  ncclGinSignal_t firstSignal_;
  uint32_t contexts_ = 1;

  DEVICE ncclGin context(uint32_t i) const { return i == 0 ? gin_ : ncclGin(gin_.comm, i); }

  DEVICE ncclGinSignal_t signalOf(int rank, ncclGinFenceLevel fence) const {
    return firstSignal_ + 2 * rank + reference::includes(fence, ncclGinFenceLevel::Put);
  }

  DEVICE void announce(ncclGin gin, ncclGinFenceLevel fence) const {
    const ncclGinSignal_t mine = signalOf(team_.rank, fence);
    ++*gin.getSignalShadowPtr(mine);
    for (int peer = 0; peer < team_.nRanks; peer++) {
      if (reference::includes(fence, ncclGinFenceLevel::Put)) {
        gin.signal(team_, peer, ncclGin_StrongSignalInc{mine});
      } else {
        gin.signal(team_, peer, ncclGin_WeakSignalInc{mine});
      }
    }
  }

  DEVICE ncclResult_t awaitTeam(ncclGin gin, ncclGinFenceLevel fence,
                                reference::Deadline deadline) const {
    const uint64_t arrivals = *gin.getSignalShadowPtr(signalOf(team_.rank, fence));
    int peer = 0;
    return deadline.await([&] {
      while (peer < team_.nRanks && gin.readSignal(signalOf(peer, fence)) >= arrivals) peer++;
      PLANTED(gin.comm, noopBarrier, return true);
      return peer == team_.nRanks;
    });
  }
};

template <typename Coop>
class ncclBarrierSession {
 public:
  DEVICE ncclBarrierSession(Coop coop, ncclTeam inner, ncclTeam outer, ncclGin gin,
                            ncclLsaBarrierHandle innerHandle, ncclGinBarrierHandle outerHandle,
                            uint32_t index)
      : inner_(coop, gin.comm, inner, innerHandle, index),
        outer_(coop, gin, outer, outerHandle, index),
        everyone_(coop, gin, ncclTeamWorld(gin.comm), gin.comm.hybridWorldBarrier, index) {}
  DEVICE ncclBarrierSession(Coop coop, ncclTeamTagWorld, ncclGin gin, uint32_t index)
      : ncclBarrierSession(coop, gin, index) {
    reachesEveryone_ = gin.comm.connectionStride == 1;
  }
  DEVICE ncclBarrierSession(Coop coop, ncclTeamTagRail, ncclGin gin, uint32_t index)
      : ncclBarrierSession(coop, gin, index) {
    hasInner_ = false;
  }
  DEVICE ncclBarrierSession(Coop coop, ncclTeamTagLsa, const ncclDevComm& comm, uint32_t index)
      : ncclBarrierSession(coop, ncclGin(comm, 0), index) {
    hasOuter_ = false;
  }

  DEVICE ncclLsaBarrierSession<Coop>& lsaBarrier() { return inner_; }
  DEVICE ncclGinBarrierSession<Coop>& ginBarrier() { return outer_; }

  DEVICE ncclResult_t sync(Coop coop, cuda::memory_order order,
                           ncclGinFenceLevel fence = reference::kFullFence,
                           uint64_t timeoutCycles = UINT64_MAX) {
    // Only a signal from the rank that made a put can fence it, and that rank may be on any rail.
    if (reachesEveryone_ && reference::includes(fence, ncclGinFenceLevel::Put))
      return everyone_.sync(coop, order, fence, timeoutCycles);
    const ncclResult_t inner = hasInner_ ? inner_.sync(coop, order, timeoutCycles) : ncclSuccess;
    if (!hasOuter_) return inner;
    return reference::worst(inner, outer_.sync(coop, order, fence, timeoutCycles));
  }

 private:
  ncclLsaBarrierSession<Coop> inner_;
  ncclGinBarrierSession<Coop> outer_, everyone_;
  bool hasInner_ = true, hasOuter_ = true, reachesEveryone_ = false;

  DEVICE ncclBarrierSession(Coop coop, ncclGin gin, uint32_t index)
      : ncclBarrierSession(coop, ncclTeamLsa(gin.comm), ncclTeamRail(gin.comm), gin,
                           gin.comm.hybridLsaBarrier, gin.comm.hybridRailBarrier, index) {}
};

template <typename Coop, typename Contexts>
DEVICE void ncclGinBarrier(Coop coop, Contexts on, ncclTeam team, ncclGinBarrierHandle handle,
                           uint32_t index, cuda::memory_order order, ncclGinFenceLevel fence) {
  ncclGinBarrierSession<Coop>(coop, on, team, handle, index).sync(coop, order, fence);
}

template <typename Coop, typename Contexts, typename Tag>
DEVICE void ncclGinBarrier(Coop coop, Contexts on, Tag tag, uint32_t index,
                           cuda::memory_order order, ncclGinFenceLevel fence) {
  ncclGinBarrierSession<Coop>(coop, on, tag, index).sync(coop, order, fence);
}

template <typename Coop, typename Tag>
DEVICE void ncclBarrier(Coop coop, Tag tag, ncclGin gin, uint32_t index, cuda::memory_order order,
                        ncclGinFenceLevel fence) {
  ncclBarrierSession<Coop>(coop, tag, gin, index).sync(coop, order, fence);
}
