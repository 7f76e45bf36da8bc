// Asking about the device, and making and destroying its objects.

#include <stddef.h>

#include "rig.h"

CORNER(query_of_ports_that_do_not_exist) {
  struct ibv_port_attr attributes;
  note_status(ibv_query_port(context, 0, &attributes));
  note_status(ibv_query_port(context, limits.phys_port_cnt + 1, &attributes));
}

CORNER(query_past_the_gid_table) {
  struct ibv_gid_entry gid;
  note_status(ibv_query_gid_ex(context, PORT, port.gid_tbl_len, &gid, 0));
  note_status(ibv_query_gid_ex(context, PORT + 1, 0, &gid, 0));
}

CORNER(query_of_a_gid_with_unknown_flags) {
  note_status(ibv_query_gid_ex(context, PORT, 0, &(struct ibv_gid_entry){0}, 1u << 30));
}

CORNER(query_of_the_partition_table) {
  __be16 key = 0;
  note_status(ibv_query_pkey(context, PORT, 0, &key));
  note("key %#x", key);
  note_status(ibv_query_pkey(context, PORT, port.pkey_tbl_len, &key));
}

CORNER(domain_freed_under_a_region) {
  const Buffer buffer = target(8);
  note_status(ibv_dealloc_pd(pd));
  note_status(ibv_dereg_mr(buffer.mr));
  note_status(ibv_dealloc_pd(pd));
}

CORNER(domain_freed_under_a_queue_pair) {
  struct ibv_qp* qp = new_qp();
  note_status(ibv_dealloc_pd(pd));
  note_status(ibv_destroy_qp(qp));
  note_status(ibv_dealloc_pd(pd));
}

CORNER(cq_of_no_entries) {
  note_made(ibv_create_cq(context, 0, NULL, NULL, 0));
  note_made(ibv_create_cq(context, -1, NULL, NULL, 0));
}

CORNER(cq_above_the_limit) { note_made(ibv_create_cq(context, limits.max_cqe + 1, NULL, NULL, 0)); }

CORNER(cq_on_a_vector_that_does_not_exist) {
  note_made(ibv_create_cq(context, 1, NULL, NULL, context->num_comp_vectors - 1));
  note_made(ibv_create_cq(context, 1, NULL, NULL, context->num_comp_vectors));
  note_made(ibv_create_cq(context, 1, NULL, NULL, -1));
}

CORNER(cq_destroyed_under_a_queue_pair) {
  struct ibv_qp* qp = new_qp();
  struct ibv_cq* cq = qp->recv_cq;
  note_status(ibv_destroy_cq(cq));
  note_status(ibv_destroy_qp(qp));
  note_status(ibv_destroy_cq(cq));
}

// Leaves `count` completions in the near end's queue.
static Pair with_completions(int count) {
  const Pair pair = new_pair();
  Request it = write_of(source(8), target(8));
  for (it.wr_id = 1; it.wr_id <= (uint64_t)count; it.wr_id++) post(pair.near, it);
  // Once a later message has arrived and been answered, so have those.
  Request last = send_of(source(8));
  last.send_flags = 0;
  receive(pair.far, 0, target(8));
  post(pair.near, last);
  NEED(await_completion(pair.far->recv_cq, PATIENTLY, &(struct ibv_wc){0}));
  await_completion(pair.far->recv_cq, BRIEFLY, &(struct ibv_wc){0});
  return pair;
}

CORNER(cq_resized_with_completions_in_it) {
  struct ibv_cq* cq = with_completions(2).near->send_cq;
  note_status(ibv_resize_cq(cq, 1000));
  note(cq->cqe >= 1000 ? "large enough" : "too small");
  note_completion(cq, PATIENTLY);
  note_completion(cq, PATIENTLY);
}

CORNER(cq_resized_below_its_completions) {
  struct ibv_cq* cq = with_completions(8).near->send_cq;
  note_status(ibv_resize_cq(cq, 1));
  note_completion(cq, PATIENTLY);
}

CORNER(cq_resized_out_of_range) {
  note_status(ibv_resize_cq(new_cq(4), 0));
  note_status(ibv_resize_cq(new_cq(4), limits.max_cqe + 1));
}

CORNER(poll_takes_no_more_than_asked) {
  struct ibv_cq* cq = with_completions(3).near->send_cq;
  struct ibv_wc all[4];
  note("%d", ibv_poll_cq(cq, 0, all));
  note("%d", ibv_poll_cq(cq, 2, all));
  note("%d", ibv_poll_cq(cq, 4, all));
  note("%d", ibv_poll_cq(cq, 4, all));
}

CORNER(completions_of_a_queue_pair_that_is_destroyed) {
  const Pair pair = with_completions(1);
  struct ibv_cq* cq = pair.near->send_cq;
  note_status(ibv_destroy_qp(pair.near));
  note_completion(cq, BRIEFLY);
}

#define NOTE_QP_WITH(field, value)             \
  do {                                         \
    struct ibv_qp_init_attr init = usual_qp(); \
    init.field = value;                        \
    note_made(ibv_create_qp(pd, &init));       \
  } while (0)

CORNER(qp_with_queues_above_the_limit) {
  NOTE_QP_WITH(cap.max_send_wr, limits.max_qp_wr + 1);
  NOTE_QP_WITH(cap.max_recv_wr, limits.max_qp_wr + 1);
}

CORNER(qp_with_lists_above_the_limit) {
  NOTE_QP_WITH(cap.max_send_sge, limits.max_sge + 1);
  NOTE_QP_WITH(cap.max_recv_sge, limits.max_sge + 1);
}

CORNER(qp_with_too_much_inline_data) { NOTE_QP_WITH(cap.max_inline_data, 1 << 20); }

CORNER(qp_of_an_unknown_type) { NOTE_QP_WITH(qp_type, 77); }

CORNER(qp_without_receives) { NOTE_QP_WITH(cap.max_recv_wr, 0); }

CORNER(qp_for_datagrams) { NOTE_QP_WITH(qp_type, IBV_QPT_UD); }

CORNER(qp_with_the_cq_of_another_context) {
  struct ibv_context* other = ibv_open_device(context->device);
  NEED(other);
  // Handles count from 0 in each context, so this one's means nothing in the first.
  struct ibv_cq* cq = NULL;
  for (int count = 0; count < 8; count++) NEED(cq = ibv_create_cq(other, 4, NULL, NULL, 0));
  NOTE_QP_WITH(send_cq, cq);
}

CORNER(address_handle_holds_its_domain) {
  struct ibv_qp* qp = new_qp();
  struct ibv_ah_attr address = path_to(qp).ah_attr;
  NEED(!ibv_destroy_qp(qp));
  struct ibv_ah* handle = ibv_create_ah(pd, &address);
  NEED(handle);
  note_status(ibv_dealloc_pd(pd));
  note_status(ibv_destroy_ah(handle));
  note_status(ibv_dealloc_pd(pd));
}

#define NOTE_HANDLE_WITH(field, value)                      \
  do {                                                      \
    struct ibv_ah_attr address = path_to(new_qp()).ah_attr; \
    address.field = value;                                  \
    note_made(ibv_create_ah(pd, &address));                 \
  } while (0)

CORNER(address_handle_on_a_port_that_does_not_exist) { NOTE_HANDLE_WITH(port_num, 9); }

CORNER(address_handle_without_a_routing_header) { NOTE_HANDLE_WITH(is_global, 0); }

CORNER(address_handle_from_an_empty_gid) { NOTE_HANDLE_WITH(grh.sgid_index, 200); }
