// Taking a queue pair through its states.

#include "rig.h"

// It leads to itself.
static struct ibv_qp* qp_in(enum ibv_qp_state state) {
  struct ibv_qp* qp = new_qp();
  NEED(bring_to(qp, state, path_to(qp)));
  return qp;
}

static void note_step(enum ibv_qp_state from, enum ibv_qp_state to, int mask) {
  struct ibv_qp* qp = qp_in(from);
  note_status(modify(qp, to, mask, path_to(qp)));
  note_state(qp);
}

CORNER(reset_to_rtr) { note_step(IBV_QPS_RESET, IBV_QPS_RTR, TO_RTR); }
CORNER(reset_to_reset) { note_step(IBV_QPS_RESET, IBV_QPS_RESET, IBV_QP_STATE); }
CORNER(reset_to_error) { note_step(IBV_QPS_RESET, IBV_QPS_ERR, IBV_QP_STATE); }
CORNER(init_to_init) { note_step(IBV_QPS_INIT, IBV_QPS_INIT, TO_INIT); }
CORNER(init_to_rts) { note_step(IBV_QPS_INIT, IBV_QPS_RTS, TO_RTS); }
CORNER(init_to_error) { note_step(IBV_QPS_INIT, IBV_QPS_ERR, IBV_QP_STATE); }
CORNER(init_to_draining) { note_step(IBV_QPS_INIT, IBV_QPS_SQD, IBV_QP_STATE); }
CORNER(rtr_to_rtr) { note_step(IBV_QPS_RTR, IBV_QPS_RTR, TO_RTR); }
CORNER(rtr_to_init) { note_step(IBV_QPS_RTR, IBV_QPS_INIT, TO_INIT); }
CORNER(rts_to_rts) { note_step(IBV_QPS_RTS, IBV_QPS_RTS, IBV_QP_STATE); }
CORNER(rts_to_rts_with_new_retries) { note_step(IBV_QPS_RTS, IBV_QPS_RTS, TO_RTS); }
CORNER(rts_to_rtr) { note_step(IBV_QPS_RTS, IBV_QPS_RTR, TO_RTR); }
CORNER(rts_to_draining) { note_step(IBV_QPS_RTS, IBV_QPS_SQD, IBV_QP_STATE); }
CORNER(rts_to_send_error) { note_step(IBV_QPS_RTS, IBV_QPS_SQE, IBV_QP_STATE); }
CORNER(rts_to_no_state) { note_step(IBV_QPS_RTS, 77, IBV_QP_STATE); }
CORNER(error_to_rts) { note_step(IBV_QPS_ERR, IBV_QPS_RTS, IBV_QP_STATE); }
CORNER(error_to_reset) { note_step(IBV_QPS_ERR, IBV_QPS_RESET, IBV_QP_STATE); }
CORNER(error_with_an_attribute) { note_step(IBV_QPS_RTS, IBV_QPS_ERR, IBV_QP_STATE | IBV_QP_PORT); }

// Notes the bits that may be left out of a step's mask, and those that may be added to it.
static void note_masks(enum ibv_qp_state from, enum ibv_qp_state to, int usual) {
  const int alternate_path = IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE;
  struct ibv_qp* qp = new_qp();
  struct ibv_qp_attr path = path_to(qp);
  path.cur_qp_state = from;
  path.cap = query(qp).cap;
  int free_bits = 0;
  for (int bit = IBV_QP_CUR_STATE; bit <= IBV_QP_DEST_QPN; bit <<= 1) {
    if (bit & alternate_path) continue;
    enter(qp, IBV_QPS_RESET);
    NEED(bring_to(qp, from, path));
    if (!modify(qp, to, usual ^ bit, path)) free_bits |= bit;
  }
  note("needs all but %#x", free_bits & usual);
  note("allows %#x", free_bits & ~usual);
}

CORNER(attributes_of_init) { note_masks(IBV_QPS_RESET, IBV_QPS_INIT, TO_INIT); }
CORNER(attributes_of_init_again) { note_masks(IBV_QPS_INIT, IBV_QPS_INIT, IBV_QP_STATE); }
CORNER(attributes_of_rtr) { note_masks(IBV_QPS_INIT, IBV_QPS_RTR, TO_RTR); }
CORNER(attributes_of_rts) { note_masks(IBV_QPS_RTR, IBV_QPS_RTS, TO_RTS); }
CORNER(attributes_of_rts_again) { note_masks(IBV_QPS_RTS, IBV_QPS_RTS, IBV_QP_STATE); }

// Notes how far a queue pair gets with one attribute changed.
#define NOTE_REACH_WITH(field, value)      \
  do {                                     \
    struct ibv_qp* qp = new_qp();          \
    struct ibv_qp_attr path = path_to(qp); \
    path.field = value;                    \
    bring_to(qp, IBV_QPS_RTS, path);       \
    note_state(qp);                        \
  } while (0)

CORNER(port_that_does_not_exist) {
  NOTE_REACH_WITH(port_num, 0);
  NOTE_REACH_WITH(port_num, 9);
}

CORNER(partition_index_past_the_table) { NOTE_REACH_WITH(pkey_index, 77); }

CORNER(mtu_that_does_not_exist) {
  NOTE_REACH_WITH(path_mtu, 0);
  NOTE_REACH_WITH(path_mtu, 7);
}

CORNER(path_from_a_port_that_does_not_exist) { NOTE_REACH_WITH(ah_attr.port_num, 9); }
CORNER(path_from_port_zero) { NOTE_REACH_WITH(ah_attr.port_num, 0); }
CORNER(path_without_a_routing_header) { NOTE_REACH_WITH(ah_attr.is_global, 0); }
CORNER(path_from_an_empty_gid) { NOTE_REACH_WITH(ah_attr.grh.sgid_index, 200); }
CORNER(peer_number_of_25_bits) { NOTE_REACH_WITH(dest_qp_num, 1 << 24); }
CORNER(timeout_out_of_range) { NOTE_REACH_WITH(timeout, 32); }
CORNER(retry_count_out_of_range) { NOTE_REACH_WITH(retry_cnt, 8); }
CORNER(rnr_retry_out_of_range) { NOTE_REACH_WITH(rnr_retry, 8); }
CORNER(rnr_timer_out_of_range) { NOTE_REACH_WITH(min_rnr_timer, 32); }
CORNER(reads_above_the_limit) { NOTE_REACH_WITH(max_rd_atomic, 255); }
CORNER(responder_resources_above_the_limit) { NOTE_REACH_WITH(max_dest_rd_atomic, 255); }
CORNER(local_write_among_the_rights) { NOTE_REACH_WITH(qp_access_flags, ALL_ACCESS); }

CORNER(wrong_current_state) {
  struct ibv_qp* qp = qp_in(IBV_QPS_RTS);
  struct ibv_qp_attr path = {.cur_qp_state = IBV_QPS_INIT};
  note_status(modify(qp, IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_CUR_STATE, path));
}

CORNER(refused_change_sets_nothing) {
  struct ibv_qp* qp = qp_in(IBV_QPS_INIT);
  note_status(modify(qp, IBV_QPS_INIT, TO_INIT, (struct ibv_qp_attr){.port_num = 9}));
  note("rights %#x", query(qp).qp_access_flags);
}

CORNER(query_gives_what_was_set) {
  const Pair pair = new_pair();
  const struct ibv_qp_attr it = query(pair.near);
  note("mtu %d, port %d, rights %#x", it.path_mtu, it.port_num, it.qp_access_flags);
  note("reads %d and %d", it.max_rd_atomic, it.max_dest_rd_atomic);
  note("timers %d and %d", it.timeout, it.min_rnr_timer);
  note("retries %d and %d", it.retry_cnt, it.rnr_retry);
  note("packets %u and %u", it.sq_psn, it.rq_psn);
  note(it.dest_qp_num == pair.far->qp_num ? "its peer" : "another peer");
}

CORNER(query_of_reads_that_are_no_power_of_two) {
  struct ibv_qp* qp = new_qp();
  struct ibv_qp_attr path = path_to(qp);
  path.max_rd_atomic = path.max_dest_rd_atomic = 3;
  NEED(bring_to(qp, IBV_QPS_RTS, path));
  note("reads %d and %d", query(qp).max_rd_atomic, query(qp).max_dest_rd_atomic);
}

CORNER(query_of_packet_numbers_of_25_bits) {
  struct ibv_qp* qp = new_qp();
  struct ibv_qp_attr path = path_to(qp);
  path.sq_psn = path.rq_psn = 1 << 24 | 5;
  NEED(bring_to(qp, IBV_QPS_RTS, path));
  note("packets %u and %u", query(qp).sq_psn, query(qp).rq_psn);
}

CORNER(query_refreshes_the_handles_state) {
  const Pair pair = new_pair();
  note_request(pair.near, write_of(source(8), part(target(8), 8, 8)));
  note_state(pair.near);
  note("state %d", pair.near->state);
}

CORNER(rights_taken_away_while_running) {
  const Pair pair = new_pair();
  note_traffic(pair);
  note_status(ibv_modify_qp(pair.far, &(struct ibv_qp_attr){0}, IBV_QP_ACCESS_FLAGS));
  note_traffic(pair);
}

CORNER(error_flushes_receives_in_order) {
  struct ibv_qp* qp = qp_in(IBV_QPS_RTS);
  receive(qp, 1, target(8));
  receive(qp, 2, target(8));
  enter(qp, IBV_QPS_ERR);
  note_completion(qp->recv_cq, PATIENTLY);
  note_completion(qp->recv_cq, PATIENTLY);
}

CORNER(error_flushes_a_waiting_send) {
  const Pair pair = new_pair();
  post(pair.near, send_of(source(8)));
  note_completion(pair.near->send_cq, BRIEFLY);
  enter(pair.near, IBV_QPS_ERR);
  note_completion(pair.near->send_cq, PATIENTLY);
}

CORNER(reset_drops_receives) {
  struct ibv_qp* qp = qp_in(IBV_QPS_RTS);
  const Buffer old = target(8);
  receive(qp, 1, old);
  enter(qp, IBV_QPS_RESET);
  const Pair pair = connect_pair(new_qp(), qp);
  receive(qp, 2, target(8));
  note_request(pair.near, send_of(source(8)));
  note_completion(qp->recv_cq, PATIENTLY);
  note_bytes(old);
}

CORNER(reset_mends_a_failed_connection) {
  const Pair pair = new_pair();
  note_request(pair.near, write_of(source(8), part(target(8), 8, 8)));
  enter(pair.near, IBV_QPS_RESET);
  enter(pair.far, IBV_QPS_RESET);
  note_traffic(connect_pair(pair.near, pair.far));
}
