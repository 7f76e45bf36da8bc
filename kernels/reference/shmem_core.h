// What the reference's NVSHMEM calls do. nvshmem.h and nvshmemx.h give them their many names.
//
// A symmetric address is an offset into one registered heap. Every call is a request on the proxy
// channel, even to a PE of the same node, and the NIC may carry requests out in any order. Only a
// fence or a quiet holds the later ones back.
#pragma once

#include "../abi/shmem.h"
#include "channel.h"

typedef int32_t nvshmem_team_t;
typedef int nvshmemx_qp_handle_t;

enum { NVSHMEM_SIGNAL_SET = 9, NVSHMEM_SIGNAL_ADD };
enum { NVSHMEM_TEAM_INVALID = -1, NVSHMEM_TEAM_WORLD };
enum { NVSHMEMX_QP_DEFAULT = 1, NVSHMEMX_PE_ALL = 1 << 15 };

namespace reference::shmem {

// NVSHMEM's calls take no handle, so each block keeps one where they can find it.
DEVICE const ShmemState*& stateOfBlock() {
  BLOCK_SHARED const ShmemState* state;
  return state;
}

DEVICE const ShmemState& state() { return *stateOfBlock(); }
DEVICE const ncclDevComm& comm() { return state().comm; }

// Every thread of a block calls this before any other call.
DEVICE void enter(const ShmemComm& from) {
  if (device::thread() == 0) stateOfBlock() = static_cast<const ShmemState*>(from.state);
  device::syncBlock();
}

DEVICE Channel channel(int queuePair = NVSHMEMX_QP_DEFAULT) {
  return Channel(comm(), queuePair - NVSHMEMX_QP_DEFAULT);
}

DEVICE uint64_t place(const void* symmetric) {
  return placeOf(state().region, static_cast<const char*>(symmetric) - state().heap);
}

// Runs `body` on the first thread of a thread, a warp or a block, between two meetings of them all.
template <typename Body>
DEVICE void together(Coop by, Body body) {
  if (by == Coop::Thread) return body();
  if (by == Coop::Warp) return onLeader(comm(), ncclCoopWarp(), body);
  onLeader(comm(), ncclCoopCta(), body);
}

// Every earlier request is applied at its peer before any later one is.
DEVICE_OUTLINED void fence(Coop by) {
  together(by, [] { channel().post(comm().rank, {Request::Fence}); });
}

// Returns when every earlier request has been applied at its peer.
DEVICE_OUTLINED void quiet(Coop by) {
  together(by, [] { channel().ask(comm().rank, {Request::Quiet}); });
}

// Ends every wait on every rank, and gives the communicator an error that names `status`.
DEVICE void exit(uint32_t status) {
  Descriptor d{Request::Exit};
  d[Operand::Local] = status;
  channel().post(comm().rank, d);
}

// On a cell of `width` bytes, 4 or 8. It is atomic among requests, and not against a kernel's
// stores.
DEVICE_OUTLINED uint64_t atomic(void* cell, uint32_t width, AtomicOp op, bool fetches,
                                uint64_t operand, uint64_t expected, int pe,
                                int queuePair = NVSHMEMX_QP_DEFAULT) {
  Descriptor d{Request::Atomic};
  d.width = width;
  d.atomic = op;
  d[Operand::Remote] = place(cell);
  d[Operand::Local] = operand;
  d[Operand::Size] = expected;
  if (fetches) return channel(queuePair).ask(pe, d).value;
  channel(queuePair).post(pe, d);
  return 0;
}

// An update of a signal. None if `word` is null.
struct Signal {
  uint64_t* word;
  uint64_t value;
  int op;

  DEVICE bool sets() const {
    PLANTED(comm(), setAdds, return false);
    return word && op == NVSHMEM_SIGNAL_SET;
  }

  // The NIC applies an addition after the data of the request that carries it.
  DEVICE void addTo(Descriptor& d) const {
    d[Operand::Cell] = place(word);
    d[Operand::Addend] = value;
  }
};

DEVICE_OUTLINED void update(Signal signal, int pe, int queuePair) {
  if (signal.sets()) {
    atomic(signal.word, 8, AtomicOp::Set, false, signal.value, 0, pe, queuePair);
    return;
  }
  Descriptor d{Request::Signal};
  signal.addTo(d);
  channel(queuePair).post(pe, d);
}

// A put or a get.
struct Transfer {
  Request request;
  const void *remote, *local;
  size_t bytes;
  int pe, queuePair;
  bool blocks;  // Until the source of a put has been read, or the data of a get has landed.
  Signal signal;
};

DEVICE size_t bytesToMove(const Transfer& transfer) {
  PLANTED(comm(), emptyMovesByte, if (transfer.bytes == 0) return 1);
  constexpr uint64_t kPart = 2 << 20;
  const uint64_t toEdge = kPart - place(transfer.remote) % kPart;
  PLANTED(comm(), cutAtEdge, if (toEdge < transfer.bytes) return toEdge);
  return transfer.bytes;
}

DEVICE_OUTLINED void move(Coop by, const Transfer& transfer) {
  together(by, [&] {
    const auto [request, remote, local, asked, pe, queuePair, blocks, signal] = transfer;
    const Channel way = channel(queuePair);
    Descriptor d{request};
    d[Operand::Remote] = place(remote);
    d[Operand::Local] = place(local);
    d[Operand::Size] = bytesToMove(transfer);
    const bool hasData = d[Operand::Size] > 0;
    const bool carriesSignal = hasData && signal.word && !signal.sets();
    if (carriesSignal) signal.addTo(d);
    const uint64_t end = hasData ? way.post(pe, d) : 0;
    if (signal.word && !carriesSignal) {
      if (hasData) fence(Coop::Thread);
      update(signal, pe, queuePair);
    }
    const uint64_t* retired = &comm().retired[way.lane(pe)];
    if (blocks) Deadline(comm()).await([&] { return device::loadAcquire(retired) >= end; });
  });
}

DEVICE_OUTLINED void putScalar(void* to, uint32_t width, uint64_t bits, int pe, int queuePair) {
  Descriptor d{Request::PutInline};
  d.width = width;
  d[Operand::Remote] = place(to);
  d[Operand::Local] = bits;
  channel(queuePair).post(pe, d);
}

// A whole warp that reads one run of addresses from one PE makes one transfer.
DEVICE_OUTLINED Reply getScalar(const void* from, uint32_t width, int pe, int queuePair) {
  Descriptor d{Request::GetScalars};
  d.width = width;
  d[Operand::Remote] = place(from);
  d[Operand::Size] = 1;
  const device::Lanes warp = device::Lanes::wholeWarp();
  if (device::convergedLanes() != warp.mask) return channel(queuePair).ask(pe, d);

  const auto isAsFirst = [&](uint64_t value) { return warp.from(0, value) == value; };
  // Every lane must take part in each of these.
  const bool agrees[] = {isAsFirst(pe), isAsFirst(queuePair), isAsFirst(width),
                         isAsFirst(d[Operand::Remote] - device::lane() * width)};
  bool combines = warp.where(agrees[0] && agrees[1] && agrees[2] && agrees[3]) == warp.mask;
  PLANTED(comm(), neverCombine, combines = false);
  PLANTED(comm(), alwaysCombine, combines = true);
  if (!combines) return channel(queuePair).ask(pe, d);
  d[Operand::Size] = device::kWarpSize;
  return channel(queuePair).askTogether(warp, pe, d);
}

template <typename T>
DEVICE uint64_t bitsOf(T value) {
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  return bits;
}

template <typename T>
DEVICE T valueOf(uint64_t bits) {
  T value;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

// Elements of `width` bytes, each a transfer of its own. The strides count elements.
DEVICE_OUTLINED void moveStrided(Coop by, Request request, const void* dest, const void* source,
                                 ptrdiff_t destStride, ptrdiff_t sourceStride, size_t count,
                                 size_t width, int pe) {
  PLANTED(comm(), unitStride, sourceStride = 1);
  together(by, [&] {
    for (size_t i = 0; i < count; i++) {
      const char* to = static_cast<const char*>(dest) + i * destStride * width;
      const char* from = static_cast<const char*>(source) + i * sourceStride * width;
      const bool isPut = request == Request::Put;
      move(Coop::Thread, {request,
                          isPut ? to : from,
                          isPut ? from : to,
                          width,
                          pe,
                          NVSHMEMX_QP_DEFAULT,
                          i + 1 == count,
                          {}});
    }
  });
}

}  // namespace reference::shmem
