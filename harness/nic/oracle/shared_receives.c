// Shared receive queues.

#include <stddef.h>

#include "rig.h"

static struct ibv_srq* try_srq(uint32_t receives, uint32_t entries) {
  return ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {receives, entries}});
}

static struct ibv_srq* new_srq(void) {
  struct ibv_srq* srq = try_srq(DEPTH, 2);
  NEED(srq);
  return srq;
}

static struct ibv_srq_attr attributes_of(struct ibv_srq* srq) {
  struct ibv_srq_attr attributes;
  NEED(!ibv_query_srq(srq, &attributes));
  return attributes;
}

// Its far end receives from `srq`.
static Pair pair_on(struct ibv_srq* srq) {
  struct ibv_qp_init_attr init = usual_qp();
  init.srq = srq;
  return connect_pair(new_qp(), qp_from(init));
}

static int share(struct ibv_srq* srq, uint64_t id, Buffer into) {
  struct ibv_sge list = entry(into);
  struct ibv_recv_wr it = {.wr_id = id, .sg_list = &list, .num_sge = 1}, *bad;
  return ibv_post_srq_recv(srq, &it, &bad);
}

static void note_message(Pair pair, uint32_t bytes) {
  note_request(pair.near, send_of(source(bytes)));
  const struct ibv_wc it = note_completion(pair.far->recv_cq, PATIENTLY);
  note(it.qp_num == pair.far->qp_num ? "at its queue pair" : "at another");
}

CORNER(srq_above_the_limits) {
  note_made(try_srq(limits.max_srq_wr + 1, 1));
  note_made(try_srq(1, limits.max_srq_sge + 1));
}

CORNER(srq_of_no_receives) { note_made(try_srq(0, 1)); }

CORNER(srq_serves_two_queue_pairs_in_order) {
  struct ibv_srq* srq = new_srq();
  const Buffer into = target(200);
  NEED(!share(srq, 1, part(into, 0, 100)) && !share(srq, 2, part(into, 100, 100)));
  note_message(pair_on(srq), 10);
  note_message(pair_on(srq), 20);
  note_bytes(into);
}

CORNER(srq_that_is_empty) {
  struct ibv_srq* srq = new_srq();
  const Pair pair = pair_on(srq);
  post(pair.near, send_of(source(8)));
  note_completion(pair.near->send_cq, BRIEFLY);
  NEED(!share(srq, 1, target(8)));
  note_completion(pair.near->send_cq, PATIENTLY);
}

CORNER(srq_that_is_full) {
  struct ibv_srq* srq = new_srq();
  const Buffer into = target(8);
  uint32_t taken = 0;
  while (taken < 1000 && !share(srq, 0, into)) taken++;
  note(taken == attributes_of(srq).max_wr ? "as many as granted" : "another number");
}

CORNER(srq_receive_with_too_many_entries) {
  static struct ibv_sge too_many[64];
  struct ibv_recv_wr it = {.sg_list = too_many, .num_sge = 64}, *bad;
  note_status(ibv_post_srq_recv(new_srq(), &it, &bad));
}

CORNER(srq_receive_that_is_too_small) {
  struct ibv_srq* srq = new_srq();
  NEED(!share(srq, 1, target(8)) && !share(srq, 2, target(8)));
  note_message(pair_on(srq), 9);
  note_message(pair_on(srq), 8);
}

CORNER(srq_user_takes_no_receive_of_its_own) {
  note_status(try_receive(pair_on(new_srq()).far, 1, target(8)));
}

CORNER(srq_destroyed_under_a_queue_pair) {
  struct ibv_srq* srq = new_srq();
  const Pair pair = pair_on(srq);
  note_status(ibv_destroy_srq(srq));
  note_status(ibv_destroy_qp(pair.far));
  note_status(ibv_destroy_srq(srq));
}

CORNER(srq_holds_its_domain) {
  struct ibv_srq* srq = new_srq();
  note_status(ibv_dealloc_pd(pd));
  note_status(ibv_destroy_srq(srq));
  note_status(ibv_dealloc_pd(pd));
}

CORNER(srq_keeps_its_receives_when_a_user_fails) {
  struct ibv_srq* srq = new_srq();
  const Pair failing = pair_on(srq);
  NEED(!share(srq, 1, target(8)));
  enter(failing.far, IBV_QPS_ERR);
  note_completion(failing.far->recv_cq, BRIEFLY);
  note_message(pair_on(srq), 8);
}

CORNER(srq_user_in_error_tells_of_its_last_receive) {
  const Pair pair = pair_on(new_srq());
  enter(pair.far, IBV_QPS_ERR);
  note_event(pair.far, BRIEFLY);
}

CORNER(srq_limit_raises_one_event) {
  struct ibv_srq* srq = new_srq();
  const Pair pair = pair_on(srq);
  for (int id = 1; id <= 3; id++) NEED(!share(srq, id, target(8)));
  note_status(ibv_modify_srq(srq, &(struct ibv_srq_attr){.srq_limit = 2}, IBV_SRQ_LIMIT));
  for (int count = 0; count < 3; count++) {
    note_request(pair.near, send_of(source(8)));
    note_event(srq, BRIEFLY);
    note("limit %u", attributes_of(srq).srq_limit);
  }
}

CORNER(srq_limit_above_its_size) {
  note_status(ibv_modify_srq(new_srq(), &(struct ibv_srq_attr){.srq_limit = 1000}, IBV_SRQ_LIMIT));
}
