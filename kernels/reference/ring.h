// The producers' side of the ring: any number of threads write it, and the proxy reads it.
// model/ring.pml is a model of this protocol.
#pragma once
#include "../device/portable.h"
#include "layout.h"

namespace reference {

DEVICE uint64_t placeOf(uint32_t region, uint64_t offset) {
  // An offset that does not fit stays out of bounds.
  constexpr uint64_t kLast = (uint64_t{1} << OFFSET_BITS) - 1;
  return uint64_t{region} << OFFSET_BITS | (offset < kLast ? offset : kLast);
}

struct Descriptor {
  Request request;
  uint32_t context, peer;
  uint32_t width;  // The bytes of an inline value, a scalar or an atomic's cell.
  AtomicOp atomic;
  bool strong;
  uint64_t operands[OPERANDS];

  DEVICE uint64_t& operator[](Operand which) { return operands[uint32_t(which)]; }
};

// Only the first request that does not fit asks the host how far the proxy has read.
DEVICE bool hasRoom(Producers& producers, const Mailbox& mailbox, uint64_t start, uint64_t end) {
  const uint64_t limit = device::loadAcquire(&producers.consumed) + RING_WORDS;
  if (end <= limit) return true;
  if (start <= limit) device::storeMax(&producers.consumed, device::loadAcquire(&mailbox.consumed));
  return false;
}

// Gives the position of the request's end.
DEVICE uint64_t enqueue(Producers& producers, Mailbox& mailbox, const Descriptor& d) {
  uint64_t present = 0, tops = 0;
  for (uint32_t i = 0; i < OPERANDS; i++) {
    present |= uint64_t{d.operands[i] != 0} << i;
    tops |= d.operands[i] >> 63 << i;
  }
  const uint64_t header = uint64_t(d.request) | present << HEADER_PRESENT | tops << HEADER_TOPS |
                          uint64_t{d.context} << HEADER_CONTEXT | uint64_t{d.peer} << HEADER_PEER |
                          uint64_t{d.width} << HEADER_WIDTH | uint64_t(d.atomic) << HEADER_ATOMIC |
                          uint64_t{d.strong} << HEADER_STRONG;
  const uint64_t words = 1 + device::countBits(present);
  // In this order the three overlap. The fence acquires for the relaxed load and releases the
  // source, which this GPU's own copies read, so its scope is enough.
  uint64_t at = device::add(&producers.reserved, words);
  const uint64_t knownLimit = device::loadRelaxed(&producers.consumed) + RING_WORDS;
  device::fence();
  const uint64_t end = at + words;
  auto write = [&](uint64_t payload) {
    device::storeRelaxed(&mailbox.ring[at % RING_WORDS], payload << 1 | (~(at / RING_WORDS) & 1));
    at++;
  };
  // Writing inside the loop keeps a warp that runs in lockstep from waiting for its own request.
  for (device::Backoff backoff; at < end;) {
    if (end <= knownLimit || hasRoom(producers, mailbox, at, end)) {
      write(header);
      for (uint64_t operand : d.operands) {
        if (operand != 0) write(operand);
      }
    } else {
      backoff.pause();
    }
  }
  return end;
}

// A reply slot, which tickets REPLY_SLOTS apart use in turn.
struct ReplyTicket {
  Producers& producers;
  const Mailbox& mailbox;
  uint64_t number;

  DEVICE bool isFree() const { return device::loadAcquire(laps()) == number / REPLY_SLOTS; }
  DEVICE bool isAnswered() const { return device::loadAcquire(&slot().ticket) == number + 1; }

  // Hands the slot to the next ticket.
  DEVICE Reply collect() const {
    const Reply reply{device::loadAcquire(&slot().value), device::loadAcquire(&slot().sharers),
                      number};
    device::storeRelaxed(laps(), number / REPLY_SLOTS + 1);
    return reply;
  }

 private:
  DEVICE const Reply& slot() const { return mailbox.replies[number % REPLY_SLOTS]; }
  DEVICE uint64_t* laps() const { return &producers.replyLaps[number % REPLY_SLOTS]; }
};

}  // namespace reference
