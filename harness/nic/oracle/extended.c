// The extended calls for posting and polling.

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stddef.h>

#include "rig.h"

enum {
  OPERATIONS = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
               IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ |
               IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
};

static struct ibv_qp* try_extended(uint64_t operations, uint32_t mask) {
  const struct ibv_qp_init_attr usual = usual_qp();
  struct ibv_qp_init_attr_ex init = {.send_cq = usual.send_cq,
                                     .recv_cq = usual.recv_cq,
                                     .cap = usual.cap,
                                     .qp_type = IBV_QPT_RC,
                                     .comp_mask = mask | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                                     .pd = pd,
                                     .send_ops_flags = operations};
  return ibv_create_qp_ex(context, &init);
}

// A batch has been started on the near end.
static struct ibv_qp_ex* start_batch(Pair* pair) {
  struct ibv_qp* qp = try_extended(OPERATIONS, IBV_QP_INIT_ATTR_PD);
  NEED(qp);
  *pair = connect_pair(qp, new_qp());
  struct ibv_qp_ex* extended = ibv_qp_to_qp_ex(qp);
  NEED(extended);
  ibv_wr_start(extended);
  extended->wr_id = 0;
  extended->wr_flags = IBV_SEND_SIGNALED;
  return extended;
}

static void set_buffer(struct ibv_qp_ex* qp, Buffer buffer) {
  ibv_wr_set_sge(qp, buffer.lkey, buffer.address, buffer.length);
}

static void add_write(struct ibv_qp_ex* qp, Buffer from, Buffer to) {
  ibv_wr_rdma_write(qp, to.rkey, to.address);
  set_buffer(qp, from);
}

CORNER(extended_qp_with_an_operation_of_another_transport) {
  note_made(try_extended(IBV_QP_EX_WITH_TSO, IBV_QP_INIT_ATTR_PD));
}

CORNER(extended_qp_with_an_unknown_field) {
  note_made(try_extended(OPERATIONS, IBV_QP_INIT_ATTR_PD | 1u << 20));
}

CORNER(plain_qp_is_not_extended) { note_made(ibv_qp_to_qp_ex(new_qp())); }

CORNER(batch_of_every_operation) {
  Pair pair;
  const Buffer from = source(40), to = target(256);
  struct ibv_qp_ex* qp = start_batch(&pair);
  receive(pair.far, 0, part(to, 0, 40));
  receive(pair.far, 0, part(to, 0, 0));
  ibv_wr_send_imm(qp, htobe32(7));
  set_buffer(qp, from);
  ibv_wr_rdma_write_imm(qp, to.rkey, to.address + 48, htobe32(8));
  set_buffer(qp, from);
  ibv_wr_rdma_read(qp, from.rkey, from.address);
  set_buffer(qp, part(to, 96, 40));
  ibv_wr_atomic_fetch_add(qp, to.rkey, to.address + 144, 5);
  set_buffer(qp, part(to, 152, 8));
  ibv_wr_atomic_cmp_swp(qp, to.rkey, to.address + 144, 5, 9);
  set_buffer(qp, part(to, 160, 8));
  note_status(ibv_wr_complete(qp));
  for (int count = 0; count < 5; count++) note_details(pair.near->send_cq);
  for (int count = 0; count < 2; count++) note_details(pair.far->recv_cq);
  note_bytes(to);
}

CORNER(batch_with_a_gather_list) {
  Pair pair;
  const Buffer to = target(64);
  // Soft-RoCE's provider takes every entry to be as long as the first.
  const struct ibv_sge list[] = {entry(source(9)), entry(part(source(20), 11, 9))};
  struct ibv_qp_ex* qp = start_batch(&pair);
  ibv_wr_rdma_write(qp, to.rkey, to.address);
  ibv_wr_set_sge_list(qp, 2, list);
  note_status(ibv_wr_complete(qp));
  note_completion(pair.near->send_cq, PATIENTLY);
  note_bytes(to);
}

CORNER(batch_with_inline_data) {
  Pair pair;
  const Buffer to = target(64);
  struct ibv_qp_ex* qp = start_batch(&pair);
  qp->wr_flags |= IBV_SEND_INLINE;
  ibv_wr_rdma_write(qp, to.rkey, to.address);
  ibv_wr_set_inline_data(qp, "inline", 6);
  note_status(ibv_wr_complete(qp));
  note_completion(pair.near->send_cq, PATIENTLY);
  note_bytes(to);
}

CORNER(batch_waits_for_its_end) {
  Pair pair;
  const Buffer from = source(8), to = target(8);
  struct ibv_qp_ex* qp = start_batch(&pair);
  add_write(qp, from, to);
  note_completion(pair.near->send_cq, BRIEFLY);
  ibv_wr_abort(qp);
  note_traffic(pair);
  note_bytes(to);
}

CORNER(batch_with_one_bad_request_posts_none) {
  Pair pair;
  const Buffer from = source(PAGE), to = target(PAGE);
  struct ibv_qp_ex* qp = start_batch(&pair);
  add_write(qp, from, to);
  ibv_wr_rdma_write(qp, to.rkey, to.address);
  ibv_wr_set_inline_data(qp, from.bytes, PAGE);
  note_status(ibv_wr_complete(qp));
  note_completion(pair.near->send_cq, BRIEFLY);
  note_bytes(to);
}

CORNER(batch_longer_than_the_queue) {
  Pair pair;
  const Buffer from = source(8), to = target(8);
  struct ibv_qp_ex* qp = start_batch(&pair);
  for (int count = 0; count < 8 * DEPTH; count++) add_write(qp, from, to);
  note_status(ibv_wr_complete(qp));
  note_completion(pair.near->send_cq, BRIEFLY);
}

static struct ibv_cq_ex* try_extended_cq(struct ibv_cq_init_attr_ex init) {
  init.cqe = DEPTH;
  return ibv_create_cq_ex(context, &init);
}

CORNER(extended_cq_on_a_vector_that_does_not_exist) {
  note_made(
      try_extended_cq((struct ibv_cq_init_attr_ex){.comp_vector = context->num_comp_vectors}));
}

CORNER(extended_cq_with_an_unknown_field) {
  note_made(try_extended_cq((struct ibv_cq_init_attr_ex){.comp_mask = 1u << 20}));
}

CORNER(extended_poll) {
  const uint64_t fields = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM;
  struct ibv_cq_ex* cq = try_extended_cq((struct ibv_cq_init_attr_ex){.wc_flags = fields});
  NEED(cq);
  struct ibv_qp_init_attr init = usual_qp();
  init.recv_cq = ibv_cq_ex_to_cq(cq);
  const Pair pair = connect_pair(new_qp(), qp_from(init));
  struct ibv_poll_cq_attr how = {0};
  note(ibv_start_poll(cq, &how) == ENOENT ? "empty" : "not empty");
  for (uint32_t id = 1; id <= 2; id++) {
    Request message = request(IBV_WR_SEND_WITH_IMM, source(10 * id), (Buffer){0});
    message.imm_data = htobe32(id + 70);
    receive(pair.far, id, target(64));
    note_request(pair.near, message);
  }
  note_state(pair.far);
  NEED(!ibv_start_poll(cq, &how));
  do {
    note("#%" PRIu64 " of status %d, opcode %d", cq->wr_id, cq->status, ibv_wc_read_opcode(cq));
    note("length %u, immediate %u", ibv_wc_read_byte_len(cq), be32toh(ibv_wc_read_imm_data(cq)));
    note(ibv_wc_read_qp_num(cq) == pair.far->qp_num ? "at its queue pair" : "at another");
  } while (!ibv_next_poll(cq));
  ibv_end_poll(cq);
}
