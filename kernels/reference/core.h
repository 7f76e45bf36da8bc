// Coops, teams and pointers into windows.
#pragma once
#include <stddef.h>

#include "../device/portable.h"
#include "layout.h"
#include "nccl.h"

// The reference takes these and always acquires and releases.
namespace cuda {
enum memory_order { memory_order_acquire, memory_order_release, memory_order_acq_rel };
enum thread_scope { thread_scope_system, thread_scope_device, thread_scope_thread };
}  // namespace cuda

struct ncclCoopThread {
  DEVICE int thread_rank() const { return 0; }
  DEVICE int size() const { return 1; }
  DEVICE void sync() const {}
};

struct ncclCoopWarp {
  DEVICE int thread_rank() const { return device::thread() % device::kWarpSize; }
  DEVICE int size() const { return device::kWarpSize; }
  DEVICE void sync() const { device::syncWarp(); }
};

struct ncclCoopCta {
  DEVICE int thread_rank() const { return device::thread(); }
  DEVICE int size() const { return device::threads(); }
  DEVICE void sync() const { device::syncBlock(); }
};

namespace reference {

// Looks only now and then, because the flag is across the bus.
DEVICE bool hasExited(const ncclDevComm& comm, const device::Backoff& backoff) {
  return backoff.pauses % 32 == 31 && device::loadRelaxed(&comm.mailbox->exit) != 0;
}

// When a wait gives up: after `cycles`, or at a global exit.
class Deadline {
 public:
  DEVICE explicit Deadline(const ncclDevComm& comm, uint64_t cycles = UINT64_MAX)
      : comm_(comm), start_(cycles == UINT64_MAX ? 0 : device::cycles()), cycles_(cycles) {}

  template <typename Condition>
  DEVICE ncclResult_t await(Condition met) const {
    for (device::Backoff backoff; !met(); backoff.pause()) {
      if (cycles_ != UINT64_MAX && device::cycles() - start_ >= cycles_) return ncclTimeout;
      if (hasExited(comm_, backoff)) return ncclRemoteError;
    }
    return ncclSuccess;
  }

 private:
  const ncclDevComm& comm_;
  uint64_t start_, cycles_;
};

// Runs `body` on the coop's first thread, after all have come and before any goes on.
template <typename Coop, typename Body>
DEVICE void onLeader(const ncclDevComm& comm, Coop coop, Body body) {
  PLANTED(comm, lostEntrySync, if (coop.thread_rank() == 0) body(); return coop.sync());
  coop.sync();
  if (coop.thread_rank() == 0) body();
  PLANTED(comm, lostExitSync, return );
  coop.sync();
}

// The same for a body that waits. Only the leader learns of a timeout.
template <typename Coop, typename Body>
DEVICE ncclResult_t waitOnLeader(const ncclDevComm& comm, Coop coop, Body body) {
  ncclResult_t result = ncclSuccess;
  onLeader(comm, coop, [&] { result = body(); });
  PLANTED(comm, hideTimeout, result = ncclSuccess);
  return result;
}

// The same for a barrier.
template <typename Coop, typename Body>
DEVICE ncclResult_t meetOnLeader(const ncclDevComm& comm, Coop coop, Body body) {
  PLANTED(comm, lostBarrierSync, coop.sync();
          return coop.thread_rank() == 0 ? body() : ncclSuccess);
  return waitOnLeader(comm, coop, body);
}

}  // namespace reference

struct ncclTeam {
  int nRanks, rank, stride;
};
struct ncclTeamTagWorld {};
struct ncclTeamTagLsa {};
struct ncclTeamTagRail {};

DEVICE ncclTeam ncclTeamWorld(const ncclDevComm& comm) { return {comm.nRanks, comm.rank, 1}; }
DEVICE ncclTeam ncclTeamLsa(const ncclDevComm& comm) { return {comm.lsaSize, comm.lsaRank, 1}; }
DEVICE ncclTeam ncclTeamRail(const ncclDevComm& comm) {
  return {comm.nRanks / comm.lsaSize, comm.rank / comm.lsaSize, comm.lsaSize};
}

DEVICE int ncclTeamRankToWorld(const ncclDevComm& comm, ncclTeam team, int rank) {
  return comm.rank + team.stride * (rank - team.rank);
}

DEVICE int ncclTeamRankToLsa(const ncclDevComm& comm, ncclTeam team, int rank) {
  return ncclTeamRankToWorld(comm, team, rank) % comm.lsaSize;
}

DEVICE void* ncclGetLsaPointer(ncclWindow_t window, size_t offset, int peer) {
  PLANTED(*window, skewPointer, if (peer != window->lsaRank) offset += 8);
  return window->lsaBases[peer] + offset;
}

DEVICE void* ncclGetLocalPointer(ncclWindow_t window, size_t offset) {
  return ncclGetLsaPointer(window, offset, window->lsaRank);
}

DEVICE void* ncclGetPeerPointer(ncclWindow_t window, size_t offset, int peer) {
  return ncclGetLsaPointer(window, offset, window->lsaRank + peer - window->worldRank);
}

DEVICE void* ncclGetPeerPointer(ncclWindow_t window, size_t offset, ncclTeam team, int peer) {
  return ncclGetPeerPointer(window, offset, window->worldRank + team.stride * (peer - team.rank));
}

DEVICE void* ncclGetResourceBufferLsaPointer(const ncclDevComm& comm, ncclDevResourceHandle buffer,
                                             int peer) {
  return ncclGetLsaPointer(comm.resourceWindow, buffer, peer);
}

DEVICE void* ncclGetResourceBufferLocalPointer(const ncclDevComm& comm,
                                               ncclDevResourceHandle buffer) {
  return ncclGetLocalPointer(comm.resourceWindow, buffer);
}

template <typename T>
struct ncclSymPtr {
  ncclWindow_t window;
  size_t offset;

  DEVICE ncclSymPtr(ncclWindow_t window, size_t offset) : window(window), offset(offset) {}

  template <typename U>
  DEVICE operator ncclSymPtr<U>() const {
    return {window, offset};
  }

  DEVICE ncclSymPtr operator+(ptrdiff_t count) const {
    PLANTED(*window, byteSymPtr, return ncclSymPtr(window, offset + count));
    return {window, offset + count * sizeof(T)};
  }
  DEVICE ncclSymPtr operator-(ptrdiff_t count) const { return *this + -count; }
  DEVICE ncclSymPtr& operator+=(ptrdiff_t count) { return *this = *this + count; }
  DEVICE ncclSymPtr& operator-=(ptrdiff_t count) { return *this = *this - count; }
  DEVICE ptrdiff_t operator-(ncclSymPtr other) const {
    return ptrdiff_t(offset - other.offset) / ptrdiff_t(sizeof(T));
  }
  DEVICE bool operator==(ncclSymPtr other) const {
    return offset == other.offset && window == other.window;
  }
  DEVICE bool operator!=(ncclSymPtr other) const { return !(*this == other); }

  DEVICE T* localPtr() const { return static_cast<T*>(ncclGetLocalPointer(window, offset)); }
  DEVICE T* lsaPtr(int peer) const {
    return static_cast<T*>(ncclGetLsaPointer(window, offset, peer));
  }
  template <typename... Peer>
  DEVICE T* peerPtr(Peer... peer) const {
    return static_cast<T*>(ncclGetPeerPointer(window, offset, peer...));
  }
};
