// Connections whose two ends do not agree.

#include "rig.h"

typedef struct {
  Pair pair;
  struct ibv_qp_attr near, far;
} Plan;

static Plan plan(void) {
  const Pair pair = {new_qp(), new_qp()};
  return (Plan){pair, path_to(pair.far), path_to(pair.near)};
}

static Pair carry_out(Plan it) {
  NEED(bring_to(it.pair.near, IBV_QPS_RTS, it.near) && bring_to(it.pair.far, IBV_QPS_RTS, it.far));
  return it.pair;
}

static void note_write(Pair pair, uint32_t bytes) {
  const Buffer to = target(bytes);
  note_request(pair.near, write_of(source(bytes), to));
  note_bytes(to);
}

CORNER(larger_mtu_at_the_sender) {
  Plan it = plan();
  it.far.path_mtu = IBV_MTU_256;
  const Pair pair = carry_out(it);
  note_write(pair, 256);
  note_write(pair, 4096);
}

CORNER(smaller_mtu_at_the_sender) {
  Plan it = plan();
  it.near.path_mtu = IBV_MTU_256;
  const Pair pair = carry_out(it);
  note_write(pair, 256);
  note_write(pair, 4096);
}

CORNER(read_between_different_mtus) {
  Plan it = plan();
  it.near.path_mtu = IBV_MTU_256;
  note_request(carry_out(it).near, read_of(source(4096), target(4096)));
}

// An adapter may find that out when it connects, or when it sends.
CORNER(destination_gid_that_nobody_has) {
  Plan it = plan();
  it.near.ah_attr.grh.dgid.raw[15] ^= 0x80;
  it.near.ah_attr.grh.dgid.raw[14] ^= 0x80;
  NEED(bring_to(it.pair.far, IBV_QPS_RTS, it.far));
  const Buffer to = target(8);
  struct ibv_wc completion = {.status = IBV_WC_GENERAL_ERR};
  if (bring_to(it.pair.near, IBV_QPS_RTS, it.near)) {
    post(it.pair.near, write_of(source(8), to));
    NEED(await_completion(it.pair.near->send_cq, PATIENTLY, &completion));
  }
  note_status(completion.status);
  note_bytes(to);
}

CORNER(peer_that_does_not_exist) {
  Plan it = plan();
  it.near.dest_qp_num += 1000;
  note_traffic(carry_out(it));
}

CORNER(peer_that_is_connected_to_another) {
  Plan it = plan();
  it.far.dest_qp_num = new_qp()->qp_num;
  note_traffic(carry_out(it));
}

CORNER(peer_that_is_destroyed) {
  const Pair pair = new_pair();
  NEED(!ibv_destroy_qp(pair.far));
  note_traffic(pair);
}

static void note_peer_in(enum ibv_qp_state state) {
  const Plan it = plan();
  NEED(bring_to(it.pair.near, IBV_QPS_RTS, it.near) && bring_to(it.pair.far, state, it.far));
  note_traffic(it.pair);
  note_state(it.pair.near);
  note_state(it.pair.far);
}

CORNER(peer_in_init) { note_peer_in(IBV_QPS_INIT); }
CORNER(peer_in_rtr) { note_peer_in(IBV_QPS_RTR); }
CORNER(peer_in_error) { note_peer_in(IBV_QPS_ERR); }

CORNER(peer_that_connects_late) {
  Plan it = plan();
  it.near.timeout = 17;
  it.near.retry_cnt = 7;
  const Buffer to = target(8);
  NEED(bring_to(it.pair.near, IBV_QPS_RTS, it.near));
  post(it.pair.near, write_of(source(8), to));
  note_completion(it.pair.near->send_cq, BRIEFLY);
  NEED(bring_to(it.pair.far, IBV_QPS_RTR, it.far));
  note_completion(it.pair.near->send_cq, PATIENTLY);
  note_bytes(to);
}

CORNER(queue_pair_connected_to_itself) {
  struct ibv_qp* qp = new_qp();
  NEED(bring_to(qp, IBV_QPS_RTS, path_to(qp)));
  note_traffic((Pair){qp, qp});
}

CORNER(packet_number_ahead_of_the_peers) {
  Plan it = plan();
  it.near.sq_psn += 100;
  note_traffic(carry_out(it));
}

CORNER(packet_number_behind_the_peers) {
  Plan it = plan();
  it.near.sq_psn -= 100;
  note_traffic(carry_out(it));
}

CORNER(packet_numbers_that_wrap) {
  Plan it = plan();
  it.near.sq_psn = it.far.rq_psn = 0xfffffe;
  note_write(carry_out(it), 8192);
}

static void note_without_right(int right, Request request, Buffer remote) {
  Plan it = plan();
  it.far.qp_access_flags &= ~right;
  note_request(carry_out(it).near, request);
  note_bytes(remote);
  note_state(it.pair.far);
}

CORNER(write_that_the_peer_does_not_allow) {
  const Buffer to = target(8);
  note_without_right(IBV_ACCESS_REMOTE_WRITE, write_of(source(8), to), to);
}

CORNER(read_that_the_peer_does_not_allow) {
  const Buffer into = target(8);
  note_without_right(IBV_ACCESS_REMOTE_READ, read_of(source(8), into), into);
}

CORNER(atomic_that_the_peer_does_not_allow) {
  const Buffer cell = target(8);
  note_without_right(IBV_ACCESS_REMOTE_ATOMIC, add_of(cell, 1, target(8)), cell);
}

CORNER(atomic_with_no_responder_resources) {
  Plan it = plan();
  it.far.max_dest_rd_atomic = 0;
  const Buffer cell = target(8);
  note_request(carry_out(it).near, add_of(cell, 1, target(8)));
  note_bytes(cell);
}

CORNER(read_with_no_responder_resources) {
  Plan it = plan();
  it.far.max_dest_rd_atomic = 0;
  const Buffer into = target(8);
  note_request(carry_out(it).near, read_of(source(8), into));
  note_bytes(into);
}

CORNER(send_with_no_receive) {
  Plan it = plan();
  it.near.rnr_retry = 1;
  note_request(carry_out(it).near, send_of(source(8)));
  note_state(it.pair.near);
  note_state(it.pair.far);
}

CORNER(write_with_immediate_and_no_receive) {
  Plan it = plan();
  it.near.rnr_retry = 0;
  note_request(carry_out(it).near, request(IBV_WR_RDMA_WRITE_WITH_IMM, source(8), target(8)));
}

CORNER(send_that_waits_for_its_receive) {
  const Pair pair = new_pair();
  const Buffer into = target(8), later = target(8);
  post(pair.near, send_of(source(8)));
  post(pair.near, write_of(source(8), later));
  note_completion(pair.near->send_cq, BRIEFLY);
  note_bytes(later);
  receive(pair.far, 1, into);
  note_completion(pair.near->send_cq, PATIENTLY);
  note_completion(pair.near->send_cq, PATIENTLY);
  note_bytes(into);
  note_bytes(later);
}
