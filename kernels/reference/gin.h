// One GIN context. Its calls become requests on the proxy channel.
#pragma once
#include <string.h>

#include "actions.h"

// The reference accepts these hints and has no use for them, though it writes to a descriptor as a
// library may.
struct ncclGinDescriptorSmem {
  uint64_t unused[8];
};
struct ncclGin_DescriptorSmem {
  ncclGinDescriptorSmem* descriptor;
};
struct ncclGin_SegmentDevice {};
struct ncclGin_SegmentMixed {};
struct ncclGin_SegmentHostNuma {};
enum ncclGinResourceSharingMode {
  NCCL_GIN_RESOURCE_SHARING_GPU,
  NCCL_GIN_RESOURCE_SHARING_CTA,
  NCCL_GIN_RESOURCE_SHARING_THREAD,
};

struct ncclGinRequest_t {
  const uint64_t* retired;
  uint64_t lastPosted;
};

class ncclGin {
  using Deadline = reference::Deadline;
  using Descriptor = reference::Descriptor;
  using Order = cuda::memory_order;
  static constexpr Order kAcquire = cuda::memory_order_acquire;

 public:
  const ncclDevComm& comm;

  DEVICE ncclGin(const ncclDevComm& comm, int context,
                 ncclGinResourceSharingMode = NCCL_GIN_RESOURCE_SHARING_GPU)
      : comm(comm), context_(context), channel_(comm, context) {}

  template <typename Remote = ncclGin_None, typename Local = ncclGin_None,
            typename Coop = ncclCoopThread, typename... Hints>
  DEVICE void put(ncclTeam team, int peer, ncclWindow_t dst, size_t dstOffset, ncclWindow_t src,
                  size_t srcOffset, size_t bytes, Remote remote = {}, Local local = {},
                  Coop coop = {}, Hints... hints) const {
    Descriptor d = transfer(Request::Put, dst, dstOffset, src, srcOffset, bytes);
    remote.attach(comm, d);
    local.attach(comm, d);
    post(coop, team, peer, d, hints...);
  }

  template <typename T, typename... Optional>
  DEVICE void put(ncclTeam team, int peer, ncclSymPtr<T> dst, ncclSymPtr<T> src, size_t count,
                  Optional... optional) const {
    put(team, peer, dst.window, dst.offset, src.window, src.offset, count * sizeof(T), optional...);
  }

  template <typename T, typename Remote = ncclGin_None, typename Coop = ncclCoopThread,
            typename... Hints>
  DEVICE void putValue(ncclTeam team, int peer, ncclWindow_t dst, size_t dstOffset, T value,
                       Remote remote = {}, Coop coop = {}, Hints... hints) const {
    static_assert(sizeof(T) <= sizeof(uint64_t));
    Descriptor d{Request::PutInline};
    d.width = sizeof value;
    d[Operand::Remote] = reference::placeIn(dst, dstOffset);
    memcpy(&d[Operand::Local], &value, sizeof value);
    remote.attach(comm, d);
    post(coop, team, peer, d, hints...);
  }

  template <typename T, typename... Optional>
  DEVICE void putValue(ncclTeam team, int peer, ncclSymPtr<T> dst, T value,
                       Optional... optional) const {
    putValue(team, peer, dst.window, dst.offset, value, optional...);
  }

  template <typename Remote, typename Coop = ncclCoopThread, typename... Hints>
  DEVICE void signal(ncclTeam team, int peer, Remote remote, Coop coop = {}, Hints... hints) const {
    Descriptor d{Request::Signal};
    remote.attach(comm, d);
    post(coop, team, peer, d, hints...);
  }

  template <typename Coop = ncclCoopThread, typename... Hints>
  DEVICE void get(ncclTeam team, int peer, ncclWindow_t remote, size_t remoteOffset,
                  ncclWindow_t local, size_t localOffset, size_t bytes, Coop coop = {},
                  Hints... hints) const {
    post(coop, team, peer, transfer(Request::Get, remote, remoteOffset, local, localOffset, bytes),
         hints...);
  }

  template <typename Coop, typename Smem = ncclGin_None>
  DEVICE ncclResult_t flush(Coop coop, Order = kAcquire, Smem = {},
                            uint64_t timeoutCycles = UINT64_MAX) const {
    return reference::waitOnLeader(comm, coop,
                                   [&] { return drain(Deadline(comm, timeoutCycles)); });
  }

  template <typename Coop = ncclCoopThread, typename... Hints>
  DEVICE void flushAsync(ncclTeam team, uint32_t peer, ncclGinRequest_t* request, Coop coop = {},
                         Hints...) const {
    reference::onLeader(comm, coop,
                        [&] { *request = mark(ncclTeamRankToWorld(comm, team, peer)); });
  }

  template <typename Coop = ncclCoopThread, typename Smem = ncclGin_None>
  DEVICE ncclResult_t wait(ncclGinRequest_t& request, Coop coop = {}, Smem = {}, Order = kAcquire,
                           uint64_t timeoutCycles = UINT64_MAX) const {
    if (!comm.tracksRequests) return ncclSuccess;
    return reference::waitOnLeader(comm, coop,
                                   [&] { return retire(request, Deadline(comm, timeoutCycles)); });
  }

  DEVICE uint64_t readCounter(ncclGinCounter_t id, int bits = 56, Order = kAcquire) const {
    return read(counterCell(id), bits);
  }
  DEVICE uint64_t readSignal(ncclGinSignal_t id, int bits = 64, Order = kAcquire) const {
    return read(signalCell(id), bits);
  }
  DEVICE uint64_t readSignal(ncclWindow_t window, size_t offset, int bits = 64,
                             Order = kAcquire) const {
    return read(vaCell(window, offset), bits);
  }

  template <typename Coop>
  DEVICE ncclResult_t waitCounter(Coop coop, ncclGinCounter_t id, uint64_t least, int bits = 56,
                                  Order = kAcquire, uint64_t timeoutCycles = UINT64_MAX) const {
    return await(coop, counterCell(id), least, bits, Deadline(comm, timeoutCycles));
  }
  template <typename Coop>
  DEVICE ncclResult_t waitSignal(Coop coop, ncclGinSignal_t id, uint64_t least, int bits = 64,
                                 Order = kAcquire, uint64_t timeoutCycles = UINT64_MAX) const {
    return await(coop, signalCell(id), least, bits, Deadline(comm, timeoutCycles));
  }
  template <typename Coop>
  DEVICE ncclResult_t waitSignal(Coop coop, ncclWindow_t window, size_t offset, uint64_t least,
                                 int bits = 64, Order = kAcquire,
                                 uint64_t timeoutCycles = UINT64_MAX) const {
    return await(coop, vaCell(window, offset), least, bits, Deadline(comm, timeoutCycles));
  }

  DEVICE uint64_t* getSignalShadowPtr(ncclGinSignal_t id) const {
    return comm.shadows + cellRow() * comm.ginSignalCount + id;
  }
  DEVICE void increaseSignalShadow(ncclGinSignal_t id, uint64_t delta) const {
    PLANTED(comm, stuckShadow, return );
    device::add(getSignalShadowPtr(id), delta);
  }

  template <typename Coop>
  DEVICE void waitSignalMeetShadow(Coop coop, ncclGinSignal_t id, int bits = 64,
                                   Order = kAcquire) const {
    reference::onLeader(comm, coop,
                        [&] { waitSignal(ncclCoopThread(), id, *getSignalShadowPtr(id), bits); });
  }

  template <typename Coop, typename Uint>
  DEVICE void waitSignalFollowShadow(Coop coop, ncclGinSignal_t id, Uint leastDelta, Uint* before,
                                     Uint* delta, int bits = 64, Order = kAcquire) const {
    uint64_t* shadow = getSignalShadowPtr(id);
    const uint64_t old = [&] {
      PLANTED(comm, lostEntrySync, return *shadow);
      coop.sync();
      return *shadow;
    }();
    reference::onLeader(comm, coop, [&] {
      waitSignal(ncclCoopThread(), id, old + leastDelta, bits);
      PLANTED(comm, stuckShadow, return );
      *shadow = readSignal(id);
    });
    *before = old & mask(bits);
    *delta = (*shadow - old) & mask(bits);
    coop.sync();
  }

  DEVICE void resetCounter(ncclGinCounter_t id) const { reset(counterCell(id)); }
  DEVICE void resetSignal(ncclGinSignal_t id) const {
    reset(signalCell(id));
    reset(getSignalShadowPtr(id));
  }
  DEVICE void resetSignal(ncclWindow_t window, size_t offset) const {
    reset(vaCell(window, offset));
  }

  // For the barriers, which spread one deadline over many waits.
  DEVICE ncclResult_t drain(Deadline deadline) const {
    for (int peer = 0; peer < comm.nRanks; peer++) {
      if (retire(mark(peer), deadline) != ncclSuccess) return ncclTimeout;
    }
    return ncclSuccess;
  }

 private:
  uint32_t context_;
  reference::Channel channel_;

  DEVICE void reset(uint64_t* cell) const {
    PLANTED(comm, noopReset, return device::release());
    device::storeRelaxed(cell, 0);
    device::release();
  }
  DEVICE uint64_t mask(int bits) const {
    PLANTED(comm, ignoreBits, return UINT64_MAX);
    return UINT64_MAX >> (64 - bits);
  }
  DEVICE uint64_t read(const uint64_t* cell, int bits) const {
    PLANTED(comm, relaxedWait, return device::loadRelaxed(cell) & mask(bits));
    return device::loadAcquire(cell) & mask(bits);
  }

  DEVICE size_t cellRow() const {
    PLANTED(comm, contextAlias, return 0);
    return context_;
  }
  DEVICE uint64_t* signalCell(ncclGinSignal_t id) const {
    return comm.signals + cellRow() * comm.ginSignalCount + id;
  }
  DEVICE uint64_t* counterCell(ncclGinCounter_t id) const {
    return comm.counters + cellRow() * comm.ginCounterCount + id;
  }
  DEVICE static uint64_t* vaCell(ncclWindow_t window, size_t offset) {
    return static_cast<uint64_t*>(ncclGetLocalPointer(window, offset));
  }

  // The cell has reached `least` when it is less than half the range ahead of it.
  template <typename Coop>
  DEVICE ncclResult_t await(Coop coop, const uint64_t* cell, uint64_t least, int bits,
                            Deadline deadline) const {
    const auto hasReached = [&] {
      PLANTED(comm, noopWait, return true);
      return ((read(cell, bits) - least) & mask(bits)) <= mask(bits) / 2;
    };
    return reference::waitOnLeader(comm, coop, [&] { return deadline.await(hasReached); });
  }

  DEVICE ncclGinRequest_t mark(int worldRank) const {
    const size_t lane = channel_.lane(worldRank);
    return {&comm.retired[lane], device::loadAcquire(&comm.lastPosted[lane])};
  }

  DEVICE static ncclResult_t retire(const ncclGinRequest_t& request, Deadline deadline) {
    if (request.lastPosted == 0) return ncclSuccess;
    return deadline.await(
        [&] { return device::loadAcquire(request.retired) >= request.lastPosted; });
  }

  DEVICE static Descriptor transfer(Request request, ncclWindow_t remote, size_t remoteOffset,
                                    ncclWindow_t local, size_t localOffset, size_t bytes) {
    Descriptor d{request};
    d[Operand::Remote] = reference::placeIn(remote, remoteOffset);
    d[Operand::Local] = reference::placeIn(local, localOffset);
    d[Operand::Size] = bytes;
    return d;
  }

  template <typename Hint>
  DEVICE void use(Hint) const {}
  DEVICE void use(ncclGin_DescriptorSmem lent) const {
    lent.descriptor->unused[0] = 0;
    PLANTED(comm, spillDescriptor, lent.descriptor[1].unused[0] |= 1);
  }

  template <typename Coop, typename... Hints>
  DEVICE void post(Coop coop, ncclTeam team, int peer, Descriptor d, Hints... hints) const {
    reference::onLeader(comm, coop, [&] {
      (use(hints), ...);
      channel_.post(ncclTeamRankToWorld(comm, team, peer), d);
    });
  }
};
