// Threads post requests of every length through many laps of the ring, and wait for replies. The
// reader here only stands in for the proxy.
#include "../reference/ring.h"

#include <memory>
#include <thread>
#include <vector>

#include "stress.h"

namespace {

constexpr uint64_t kRequests = 60;

// Written before a request is posted and read after it is taken, with plain accesses.
uint64_t sources[kBlocks * kThreads][kRequests];

uint64_t operandOf(uint64_t producer, uint64_t request, uint32_t which) {
  return request >> which & 1 ? (producer << 8 | request) * 0x9E3779B97F4A7C15 | 1 : 0;
}

void produce(Producers& producers, Mailbox& mailbox, uint32_t index) {
  for (uint32_t request = 0; request < kRequests; request++) {
    reference::Descriptor d{Request::Put, request, index};
    for (uint32_t i = 0; i + 1 < OPERANDS; i++) d.operands[i] = operandOf(index, request, i);
    sources[index][request] = index + request;
    if (request % 8 != 0) {
      reference::enqueue(producers, mailbox, d);
      continue;
    }
    const reference::ReplyTicket ticket{producers, mailbox,
                                        device::add(&producers.replyTickets, 1)};
    d[Operand::Notify] = ticket.number + 1;
    while (!ticket.isFree()) std::this_thread::yield();
    reference::enqueue(producers, mailbox, d);
    while (!ticket.isAnswered()) std::this_thread::yield();
    REQUIRE(ticket.collect().value == index + request);
  }
}

void consume(Mailbox& mailbox) {
  uint64_t position = 0;
  auto next = [&] {
    const uint64_t* word = &mailbox.ring[position % RING_WORDS];
    while (device::loadAcquire(word) % 2 == position / RING_WORDS % 2) std::this_thread::yield();
    position++;
    return device::loadAcquire(word) >> 1;
  };
  std::vector<uint64_t> seen(kBlocks * kThreads);
  for (uint64_t taken = 0; taken < seen.size() * kRequests; taken++) {
    const uint64_t header = next(), producer = header >> HEADER_PEER & 0xffff;
    const uint64_t request = header >> HEADER_CONTEXT & 0xffff;
    REQUIRE(request == seen.at(producer)++);
    uint64_t operand = 0;
    for (uint32_t i = 0; i < OPERANDS; i++) {
      const bool present = header >> (HEADER_PRESENT + i) & 1;
      operand = present ? next() | header >> (HEADER_TOPS + i) << 63 : 0;
      REQUIRE(i + 1 == OPERANDS || operand == operandOf(producer, request, i));
    }
    device::storeRelaxed(&mailbox.consumed, position);
    REQUIRE(sources[producer][request] == producer + request);
    if (operand == 0) continue;
    Reply& reply = mailbox.replies[(operand - 1) % REPLY_SLOTS];
    reply.value = producer + request;
    device::storeRelaxed(&reply.ticket, operand);
  }
  REQUIRE(position > 10 * RING_WORDS);
}

}  // namespace

int main() {
  const auto producers = std::make_unique<Producers>();
  const auto mailbox = std::make_unique<Mailbox>();
  std::thread proxy(consume, std::ref(*mailbox));
  onEveryThread([&](uint32_t index) { produce(*producers, *mailbox, index); });
  proxy.join();
}
