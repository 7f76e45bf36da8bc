// A context's way to the proxy. GIN's calls and NVSHMEM's are both built on it.
#pragma once
#include "core.h"
#include "ring.h"

namespace reference {

class Channel {
 public:
  DEVICE Channel(const ncclDevComm& comm, uint32_t context)
      : comm_(comm), producers_(*comm.producers), mailbox_(*comm.mailbox), context_(context) {}

  // Gives the ring's position after it.
  DEVICE uint64_t post(int peer, Descriptor d) const {
    d.context = context_;
    d.peer = peer;
    const uint64_t end = enqueue(producers_, mailbox_, d);
    device::storeMax(&comm_.lastPosted[lane(peer)], end);
    return end;
  }

  // Where this context's requests to `peer` are counted.
  DEVICE size_t lane(int peer) const { return context_ * comm_.nRanks + peer; }

  // Posts `d`, and waits for its reply. It is one loop, so that a warp in lockstep frees the slots
  // that its other lanes are waiting for.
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

 private:
  const ncclDevComm& comm_;
  Producers& producers_;
  Mailbox& mailbox_;
  uint32_t context_;

  DEVICE ReplyTicket ticket(uint64_t number) const { return {producers_, mailbox_, number}; }
};

}  // namespace reference
