// Requests that are in order, and what they move.

#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "rig.h"

static void note_transfer(Pair pair, Request request, Buffer to) {
  post(pair.near, request);
  note_details(pair.near->send_cq);
  note_bytes(to);
}

CORNER(write_of_many_packets) {
  const Buffer to = target(300000);
  note_transfer(new_pair(), write_of(source(290001), part(to, 3, 0)), to);
}

CORNER(read_of_many_packets) {
  const Buffer into = target(80000);
  note_transfer(new_pair(), read_of(source(70001), part(into, 5, 70001)), into);
}

CORNER(write_of_a_regions_last_byte) {
  const Buffer to = target(100);
  note_transfer(new_pair(), write_of(source(1), part(to, 99, 1)), to);
}

CORNER(send_into_a_larger_receive) {
  const Pair pair = new_pair();
  const Buffer into = target(4000);
  receive(pair.far, 7, into);
  note_transfer(pair, send_of(source(3000)), into);
  note_details(pair.far->recv_cq);
}

static void note_immediate(enum ibv_wr_opcode opcode, int entries) {
  const Pair pair = new_pair();
  const Buffer into = target(64), to = target(64);
  Request it = request(opcode, source(40), to);
  it.imm_data = htobe32(0x12345678);
  it.num_sge = entries;
  receive(pair.far, 7, into);
  note_transfer(pair, it, to);
  note_details(pair.far->recv_cq);
  note_bytes(into);
}

CORNER(send_with_immediate) { note_immediate(IBV_WR_SEND_WITH_IMM, 1); }
CORNER(send_of_only_an_immediate) { note_immediate(IBV_WR_SEND_WITH_IMM, 0); }
CORNER(write_with_immediate) { note_immediate(IBV_WR_RDMA_WRITE_WITH_IMM, 1); }
CORNER(write_of_only_an_immediate) { note_immediate(IBV_WR_RDMA_WRITE_WITH_IMM, 0); }

CORNER(plain_write_takes_no_receive) {
  const Pair pair = new_pair();
  receive(pair.far, 1, target(8));
  note_traffic(pair);
  note_completion(pair.far->recv_cq, BRIEFLY);
}

CORNER(no_bytes_need_no_remote_key) {
  const Pair pair = new_pair();
  Request write = write_of(source(8), (Buffer){0}), read = read_of((Buffer){0}, target(8));
  write.num_sge = read.num_sge = 0;
  note_request(pair.near, write);
  note_request(pair.near, read);
}

CORNER(gather_from_several_regions) {
  const Buffer to = target(4000);
  struct ibv_sge list[] = {entry(source(1500)), entry(part(source(9), 2, 7)), entry(source(2000))};
  Request it = write_of(to, to);
  it.sg_list = list;
  it.num_sge = 3;
  note_transfer(new_pair(), it, to);
}

CORNER(gather_with_an_entry_of_no_bytes) {
  const Buffer to = target(64), from = source(16);
  struct ibv_sge list[] = {entry(from), entry(part(from, 0, 0)), entry(from)};
  Request it = write_of(to, to);
  it.sg_list = list;
  it.num_sge = 3;
  note_transfer(new_pair(), it, to);
}

CORNER(scatter_of_a_read) {
  const Buffer into = target(4000);
  struct ibv_sge list[] = {entry(part(into, 2000, 1500)), entry(part(into, 10, 100))};
  Request it = read_of(source(1600), into);
  it.sg_list = list;
  it.num_sge = 2;
  note_transfer(new_pair(), it, into);
}

CORNER(scatter_of_a_receive) {
  const Pair pair = new_pair();
  const Buffer into = target(4000);
  struct ibv_sge list[] = {entry(part(into, 2000, 1500)), entry(part(into, 10, 500))};
  struct ibv_recv_wr it = {.sg_list = list, .num_sge = 2}, *bad;
  NEED(!ibv_post_recv(pair.far, &it, &bad));
  note_transfer(pair, send_of(source(1600)), into);
}

CORNER(inline_data_is_taken_at_once_and_needs_no_key) {
  const Pair pair = new_pair();
  uint8_t text[] = "on the stack";
  const Buffer into = target(64);
  Request it = send_of((Buffer){.address = (uintptr_t)text, .length = sizeof text});
  it.send_flags |= IBV_SEND_INLINE;
  post(pair.near, it);
  memset(text, 0xee, sizeof text);
  receive(pair.far, 0, into);
  note_details(pair.far->recv_cq);
  note_bytes(into);
}

static void note_atomic(Pair pair, Request request, Buffer cell, Buffer old) {
  post(pair.near, request);
  note_details(pair.near->send_cq);
  note("was %" PRIx64 ", is %" PRIx64, *(uint64_t*)old.bytes, *(uint64_t*)cell.bytes);
}

CORNER(add_that_wraps) {
  const Buffer cell = source(8), old = target(8);
  note_atomic(new_pair(), add_of(cell, UINT64_MAX - 1, old), cell, old);
}

CORNER(swap_that_matches_and_one_that_does_not) {
  const Pair pair = new_pair();
  const Buffer cell = target(8), old = source(8);
  note_atomic(pair, swap_of(cell, 0, 0x1122334455667788, old), cell, old);
  note_atomic(pair, swap_of(cell, 0x55667788, 1, old), cell, old);
}

CORNER(more_atomics_than_responder_resources) {
  const Pair pair = new_pair();
  const Buffer cell = target(8), olds = target(8 * DEPTH);
  for (int index = 0; index < DEPTH; index++) {
    Request it = add_of(cell, 3, part(olds, 8 * index, 8));
    it.send_flags = index == DEPTH - 1 ? IBV_SEND_SIGNALED : 0;
    post(pair.near, it);
  }
  note_completion(pair.near->send_cq, PATIENTLY);
  note_bytes(olds);
}

CORNER(read_sees_an_earlier_write) {
  const Pair pair = new_pair();
  const Buffer remote = target(5000), into = target(5000);
  post(pair.near, write_of(source(5000), remote));
  post(pair.near, read_of(remote, into));
  note_details(pair.near->send_cq);
  note_details(pair.near->send_cq);
  note_bytes(into);
}

CORNER(fence_holds_a_write_until_a_read_has_landed) {
  const Pair pair = new_pair();
  const Buffer between = target(5000), to = target(5000);
  Request read = read_of(source(5000), between), write = write_of(between, to);
  read.send_flags = 0;
  write.send_flags |= IBV_SEND_FENCE;
  read.next = &write;
  note_request(pair.near, read);
  note_bytes(to);
}

CORNER(source_needs_no_rights) {
  const Buffer from = buffer_with(8, 0), to = target(8);
  memset(from.bytes, 5, 8);
  note_transfer(new_pair(), write_of(from, to), to);
}
