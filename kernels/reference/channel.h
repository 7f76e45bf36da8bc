// The requests that a context can make of the proxy. GIN is built on `post`.
#pragma once
#include "core.h"
#include "ring.h"

namespace reference {

struct Scalar {
  uint64_t value;
  uint64_t sharers;  // How many threads the transfer served.
};

class Channel {
 public:
  DEVICE Channel(const ncclDevComm& comm, uint32_t context)
      : comm_(comm), producers_(*comm.producers), mailbox_(*comm.mailbox), context_(context) {}

  DEVICE void post(int peer, Descriptor d) const {
    d.context = context_;
    d.peer = peer;
    const uint64_t end = enqueue(producers_, mailbox_, d);
    device::storeMax(&comm_.lastPosted[lane(peer)], end);
  }

  // Where this context's requests to `peer` are counted.
  DEVICE size_t lane(int peer) const { return context_ * comm_.nRanks + peer; }

  // On a cell of `width` bytes, 4 or 8. Atomic among the channel's own atomics.
  DEVICE void atomic(int peer, ncclWindow_t window, size_t offset, uint32_t width, AtomicOp op,
                     uint64_t operand, uint64_t expected) const {
    post(peer, atomicRequest(window, offset, width, op, operand, expected));
  }

  DEVICE uint64_t fetchAtomic(int peer, ncclWindow_t window, size_t offset, uint32_t width,
                              AtomicOp op, uint64_t operand, uint64_t expected) const {
    return ask(peer, atomicRequest(window, offset, width, op, operand, expected)).value;
  }

  // Reads 1, 2, 4 or 8 bytes. A whole warp that reads one run of addresses makes one transfer.
  DEVICE Scalar getScalar(device::Lanes lanes, int peer, ncclWindow_t window, size_t offset,
                          uint32_t width) const {
    const uint32_t rank = device::rankAmong(lanes.mask), leader = device::lowestBit(lanes.mask);
    Descriptor d{Request::GetScalars};
    d.width = width;
    d[Operand::Remote] = placeOf(window->region, offset);
    d[Operand::Size] = 1;
    const uint64_t start = lanes.from(leader, d[Operand::Remote]), kind = peer * 16 + width;
    const bool sameKind = lanes.from(leader, kind) == kind;
    const bool inLine = sameKind && d[Operand::Remote] == start + rank * width;
    bool together = lanes.where(inLine) == lanes.mask;
    PLANTED(comm_, neverCombine, together = false);
    if (together) d[Operand::Size] = device::countBits(lanes.mask);
    const Reply reply = together ? askTogether(lanes, peer, d) : ask(peer, d);
    return {reply.value, reply.sharers};
  }

  // Every earlier request is applied at its peer before any later one is.
  DEVICE void fence() const { post(comm_.rank, {Request::Fence}); }

  // Returns when every earlier request has been applied at its peer.
  DEVICE void quiet() const { ask(comm_.rank, {Request::Quiet}); }

  // Returns when this thread can see all the data that has reached this rank's NIC.
  DEVICE void makeVisible() const { ask(comm_.rank, {Request::MakeVisible}); }

  // Ends every wait on every rank, and gives the communicator an error that names `status`.
  DEVICE void exit(uint32_t status) const {
    Descriptor d{Request::Exit};
    d[Operand::Local] = status;
    post(comm_.rank, d);
  }

 private:
  const ncclDevComm& comm_;
  Producers& producers_;
  Mailbox& mailbox_;
  uint32_t context_;

  DEVICE static Descriptor atomicRequest(ncclWindow_t window, size_t offset, uint32_t width,
                                         AtomicOp op, uint64_t operand, uint64_t expected) {
    Descriptor d{Request::Atomic};
    d.width = width;
    d.atomic = op;
    d[Operand::Remote] = placeOf(window->region, offset);
    if (op != AtomicOp::Increment) d[Operand::Local] = operand;
    if (op == AtomicOp::CompareSwap) d[Operand::Size] = expected;
    return d;
  }

  DEVICE ReplyTicket ticket(uint64_t number) const { return {producers_, mailbox_, number}; }

  // One loop, so that a warp in lockstep frees the slots that its other lanes are waiting for.
  DEVICE Reply ask(int peer, Descriptor d) const {
    const ReplyTicket mine = ticket(device::add(&producers_.replyTickets, 1));
    d[Operand::Notify] = mine.number + 1;
    Reply reply{};
    bool posted = false, answered = false;
    for (device::Backoff backoff; !answered;) {
      if (!posted && mine.isFree()) {
        post(peer, d);
        posted = true;
        backoff = {};
      } else if (posted && mine.isAnswered()) {
        reply = mine.collect();
        answered = true;
      } else if (hasExited(comm_, backoff)) {
        answered = true;
      } else {
        backoff.pause();
      }
    }
    return reply;
  }

  // The lanes take consecutive tickets, and the first one asks for all of them.
  DEVICE Reply askTogether(device::Lanes lanes, int peer, Descriptor d) const {
    const uint32_t rank = device::rankAmong(lanes.mask), count = device::countBits(lanes.mask);
    const uint64_t first = rank == 0 ? device::add(&producers_.replyTickets, count) : 0;
    const ReplyTicket mine = ticket(lanes.from(device::lowestBit(lanes.mask), first) + rank);
    const Deadline never(comm_);
    if (lanes.where(never.await([&] { return mine.isFree(); }) != ncclSuccess)) return {};
    d[Operand::Notify] = mine.number + 1;
    if (rank == 0) post(peer, d);
    // Lanes in lockstep must not start to wait before the first has posted.
    lanes.where(true);
    return never.await([&] { return mine.isAnswered(); }) == ncclSuccess ? mine.collect() : Reply{};
  }
};

}  // namespace reference
