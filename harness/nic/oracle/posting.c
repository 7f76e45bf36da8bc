// What a queue takes, and which requests get a completion.

#include <stddef.h>

#include "rig.h"

static void note_posts_in(enum ibv_qp_state state) {
  struct ibv_qp* qp = new_qp();
  NEED(bring_to(qp, state, path_to(qp)));
  const Buffer to = target(8);
  note_request(qp, write_of(source(8), to));
  note_bytes(to);
}

CORNER(request_in_reset) { note_posts_in(IBV_QPS_RESET); }
CORNER(request_in_init) { note_posts_in(IBV_QPS_INIT); }
CORNER(request_in_rtr) { note_posts_in(IBV_QPS_RTR); }
CORNER(request_in_error) { note_posts_in(IBV_QPS_ERR); }

CORNER(receive_in_reset) { note_status(try_receive(new_qp(), 1, target(8))); }

CORNER(receive_in_init_is_kept) {
  const Pair pair = {new_qp(), new_qp()};
  NEED(bring_to(pair.far, IBV_QPS_INIT, path_to(pair.near)));
  note_status(try_receive(pair.far, 1, target(8)));
  connect_pair(pair.near, pair.far);
  note_request(pair.near, send_of(source(8)));
  note_completion(pair.far->recv_cq, PATIENTLY);
}

CORNER(receive_in_error) {
  struct ibv_qp* qp = new_pair().near;
  enter(qp, IBV_QPS_ERR);
  note_status(try_receive(qp, 1, target(8)));
  note_completion(qp->recv_cq, BRIEFLY);
}

static void note_room(uint32_t taken, uint32_t granted) {
  note(taken == granted ? "as many as granted" : taken < granted ? "fewer" : "more");
}

CORNER(send_queue_that_is_full) {
  struct ibv_qp* qp = new_pair().near;
  const Request waits_for_a_receive = send_of(source(8));
  uint32_t taken = 0;
  while (taken < 1000 && !try_post(qp, waits_for_a_receive)) taken++;
  note_room(taken, query(qp).cap.max_send_wr);
}

CORNER(receive_queue_that_is_full) {
  struct ibv_qp* qp = new_pair().near;
  const Buffer into = target(8);
  uint32_t taken = 0;
  while (taken < 1000 && !try_receive(qp, 0, into)) taken++;
  note_room(taken, query(qp).cap.max_recv_wr);
}

CORNER(requests_that_are_never_signalled) {
  const Pair pair = new_pair();
  Request it = send_of(source(8));
  it.send_flags = 0;
  const Buffer into = target(8);
  uint32_t taken = 0;
  for (; taken < 100 && !try_post(pair.near, it); taken++) {
    receive(pair.far, 0, into);
    NEED(await_completion(pair.far->recv_cq, PATIENTLY, &(struct ibv_wc){0}));
  }
  note_room(taken, query(pair.near).cap.max_send_wr);
}

static void note_two_writes(int signals_all) {
  struct ibv_qp_init_attr init = usual_qp();
  init.sq_sig_all = signals_all;
  struct ibv_qp* qp = connect_pair(qp_from(init), new_qp()).near;
  Request first = write_of(source(8), target(8)), second = first;
  first.wr_id = 1;
  first.send_flags = 0;
  first.next = &second;
  second.wr_id = 2;
  note_request(qp, first);
}

CORNER(only_signalled_requests_complete) { note_two_writes(0); }
CORNER(queue_pair_that_signals_all) { note_two_writes(1); }

CORNER(list_stops_at_its_first_bad_request) {
  struct ibv_qp* qp = new_pair().near;
  const Buffer from = source(8), to = target(24);
  static struct ibv_sge too_many[64];
  Request list[3], *bad = NULL;
  for (int index = 0; index < 3; index++) {
    list[index] = write_of(from, part(to, 8 * index, 8));
    list[index].next = index < 2 ? &list[index + 1] : NULL;
  }
  list[1].sg_list = too_many;
  list[1].num_sge = 64;
  note_status(ibv_post_send(qp, list, &bad));
  note("at %td", bad - list);
  note_completion(qp->send_cq, PATIENTLY);
  note_completion(qp->send_cq, BRIEFLY);
  note_bytes(to);
}

CORNER(receive_with_too_many_entries) {
  static struct ibv_sge too_many[64];
  struct ibv_recv_wr it = {.sg_list = too_many, .num_sge = 64}, *bad = NULL;
  note_status(ibv_post_recv(new_pair().near, &it, &bad));
  note(bad == &it ? "named" : "not named");
}

CORNER(too_much_inline_data) {
  struct ibv_qp* qp = new_pair().near;
  const uint32_t most = query(qp).cap.max_inline_data;
  for (uint32_t bytes = most; bytes <= most + 1; bytes++) {
    Request it = write_of(source(bytes), target(bytes));
    it.send_flags |= IBV_SEND_INLINE;
    note_request(qp, it);
  }
}

// Whether it is refused when it is posted or in its turn is the adapter's choice.
static void note_either_refusal(Request request) {
  struct ibv_qp* qp = new_pair().near;
  struct ibv_wc completion = {.status = IBV_WC_GENERAL_ERR};
  if (!try_post(qp, request)) NEED(await_completion(qp->send_cq, PATIENTLY, &completion));
  note_status(completion.status);
}

CORNER(read_that_is_inline) {
  const Buffer into = target(8);
  Request it = read_of(source(8), into);
  it.send_flags |= IBV_SEND_INLINE;
  note_either_refusal(it);
  note_bytes(into);
}

CORNER(opcode_that_does_not_exist) { note_either_refusal(request(77, source(8), target(8))); }

CORNER(opcode_of_another_transport) {
  note_either_refusal(request(IBV_WR_TSO, source(8), target(8)));
}

CORNER(message_longer_than_the_port_allows) {
  const Buffer from = source(8);
  struct ibv_sge list[] = {entry(part(from, 0, port.max_msg_sz)), entry(from)};
  Request it = write_of(from, target(8));
  it.sg_list = list;
  it.num_sge = 2;
  note_either_refusal(it);
}

CORNER(one_cq_for_both_ends) {
  struct ibv_qp_init_attr init = usual_qp();
  init.recv_cq = init.send_cq;
  const Pair pair = connect_pair(qp_from(init), qp_from(init));
  receive(pair.far, 0, target(8));
  post(pair.near, send_of(source(8)));
  int of_near = 0, of_far = 0;
  for (struct ibv_wc it; of_near + of_far < 2;) {
    NEED(await_completion(init.send_cq, PATIENTLY, &it));
    if (it.qp_num == pair.near->qp_num && it.opcode == IBV_WC_SEND) {
      of_near++;
    } else {
      NEED(it.qp_num == pair.far->qp_num);
      of_far++;
    }
  }
  note("%d sent, %d received", of_near, of_far);
}

CORNER(cq_that_overflows) {
  struct ibv_qp_init_attr init = usual_qp();
  init.send_cq = new_cq(2);
  struct ibv_qp* qp = connect_pair(qp_from(init), new_qp()).near;
  const Request it = write_of(source(8), target(8));
  for (int count = 0; count <= init.send_cq->cqe; count++) post(qp, it);
  note_event(init.send_cq, PATIENTLY);
}
