// Making what corners need.

#include "rig.h"

#include <stdlib.h>
#include <sys/mman.h>

struct ibv_context* context;
struct ibv_pd* pd;
struct ibv_device_attr limits;
struct ibv_port_attr port;

static struct ibv_gid_entry own_gid;

// On RoCE it takes the GID that holds an IPv4 address, as programs do.
void open_device(void) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  NEED(devices && devices[0]);
  NEED(context = ibv_open_device(devices[0]));
  NEED(pd = ibv_alloc_pd(context));
  NEED(!ibv_query_device(context, &limits) && !ibv_query_port(context, PORT, &port));
  for (int index = 0; index < port.gid_tbl_len; index++) {
    if (ibv_query_gid_ex(context, PORT, index, &own_gid, 0)) continue;
    if (own_gid.gid_type == IBV_GID_TYPE_IB) return;
    if (own_gid.gid_type == IBV_GID_TYPE_ROCE_V2 && own_gid.gid.global.subnet_prefix == 0) return;
  }
  give_up("a GID");
}

uint8_t* new_pages(size_t bytes) {
  void* pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  NEED(pages != MAP_FAILED);
  return pages;
}

Buffer buffer_of(struct ibv_mr* mr) {
  NEED(mr);
  return (Buffer){mr->addr, mr->length, (uintptr_t)mr->addr, mr->lkey, mr->rkey, mr};
}

Buffer buffer_with(uint32_t length, int access) {
  return buffer_of(ibv_reg_mr(pd, new_pages(length), length, access));
}

Buffer target(uint32_t length) { return buffer_with(length, ALL_ACCESS); }

Buffer source(uint32_t length) {
  const Buffer buffer = target(length);
  for (uint32_t at = 0; at < length; at++) buffer.bytes[at] = 1 + at % 251;
  return buffer;
}

Buffer part(Buffer whole, int offset, uint32_t length) {
  whole.bytes += offset;
  whole.address += offset;
  whole.length = length;
  return whole;
}

struct ibv_sge entry(Buffer buffer) {
  return (struct ibv_sge){.addr = buffer.address, .length = buffer.length, .lkey = buffer.lkey};
}

struct ibv_cq* new_cq(int entries) {
  struct ibv_cq* cq = ibv_create_cq(context, entries, NULL, NULL, 0);
  NEED(cq);
  return cq;
}

struct ibv_qp_init_attr usual_qp(void) {
  return (struct ibv_qp_init_attr){
      .send_cq = new_cq(8 * DEPTH),
      .recv_cq = new_cq(8 * DEPTH),
      .cap = {.max_send_wr = DEPTH,
              .max_recv_wr = DEPTH,
              .max_send_sge = 4,
              .max_recv_sge = 4,
              .max_inline_data = 64},
      .qp_type = IBV_QPT_RC,
  };
}

struct ibv_qp* qp_from(struct ibv_qp_init_attr init) {
  struct ibv_qp* qp = ibv_create_qp(pd, &init);
  NEED(qp);
  return qp;
}

struct ibv_qp* new_qp(void) {
  return qp_from(usual_qp());
}

struct ibv_qp_attr path_to(const struct ibv_qp* peer) {
  return (struct ibv_qp_attr){
      .port_num = PORT,
      .qp_access_flags = REMOTE_ACCESS,
      .ah_attr = {.grh = {.dgid = own_gid.gid, .sgid_index = own_gid.gid_index, .hop_limit = 64},
                  .dlid = port.lid,
                  .is_global = 1,
                  .port_num = PORT},
      .path_mtu = IBV_MTU_1024,
      .dest_qp_num = peer->qp_num,
      .rq_psn = 1000,
      .sq_psn = 1000,
      .max_dest_rd_atomic = 4,
      .max_rd_atomic = 4,
      .min_rnr_timer = 16,
      .timeout = 13,
      .retry_cnt = 2,
      .rnr_retry = 7,
  };
}

int modify(struct ibv_qp* qp, enum ibv_qp_state state, int mask, struct ibv_qp_attr path) {
  path.qp_state = state;
  return ibv_modify_qp(qp, &path, mask);
}

bool bring_to(struct ibv_qp* qp, enum ibv_qp_state state, struct ibv_qp_attr path) {
  return (state < IBV_QPS_INIT || !modify(qp, IBV_QPS_INIT, TO_INIT, path)) &&
         (state < IBV_QPS_RTR || !modify(qp, IBV_QPS_RTR, TO_RTR, path)) &&
         (state < IBV_QPS_RTS || !modify(qp, IBV_QPS_RTS, TO_RTS, path)) &&
         (state < IBV_QPS_ERR || !modify(qp, IBV_QPS_ERR, IBV_QP_STATE, path));
}

void enter(struct ibv_qp* qp, enum ibv_qp_state state) {
  NEED(!modify(qp, state, IBV_QP_STATE, (struct ibv_qp_attr){0}));
}

Pair connect_pair(struct ibv_qp* near, struct ibv_qp* far) {
  NEED(bring_to(near, IBV_QPS_RTS, path_to(far)) && bring_to(far, IBV_QPS_RTS, path_to(near)));
  return (Pair){near, far};
}

Pair new_pair(void) { return connect_pair(new_qp(), new_qp()); }

struct ibv_qp_attr query(struct ibv_qp* qp) {
  struct ibv_qp_attr attributes;
  struct ibv_qp_init_attr init;
  NEED(!ibv_query_qp(qp, &attributes, TO_INIT | TO_RTR | TO_RTS | IBV_QP_CAP, &init));
  return attributes;
}

Request request(enum ibv_wr_opcode opcode, Buffer local, Buffer remote) {
  struct ibv_sge* list = malloc(sizeof *list);
  NEED(list);
  *list = entry(local);
  Request it = {.sg_list = list, .num_sge = 1, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED};
  if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
    it.wr.atomic.remote_addr = remote.address;
    it.wr.atomic.rkey = remote.rkey;
  } else {
    it.wr.rdma.remote_addr = remote.address;
    it.wr.rdma.rkey = remote.rkey;
  }
  return it;
}

Request write_of(Buffer from, Buffer to) { return request(IBV_WR_RDMA_WRITE, from, to); }

Request read_of(Buffer from, Buffer into) { return request(IBV_WR_RDMA_READ, into, from); }

Request send_of(Buffer from) { return request(IBV_WR_SEND, from, (Buffer){0}); }

Request add_of(Buffer cell, uint64_t addend, Buffer old) {
  Request it = request(IBV_WR_ATOMIC_FETCH_AND_ADD, old, cell);
  it.wr.atomic.compare_add = addend;
  return it;
}

Request swap_of(Buffer cell, uint64_t expected, uint64_t value, Buffer old) {
  Request it = request(IBV_WR_ATOMIC_CMP_AND_SWP, old, cell);
  it.wr.atomic.compare_add = expected;
  it.wr.atomic.swap = value;
  return it;
}

int try_post(struct ibv_qp* qp, Request request) {
  Request* bad;
  return ibv_post_send(qp, &request, &bad);
}

void post(struct ibv_qp* qp, Request request) { NEED(!try_post(qp, request)); }

int try_receive(struct ibv_qp* qp, uint64_t id, Buffer into) {
  struct ibv_sge list = entry(into);
  struct ibv_recv_wr it = {.wr_id = id, .sg_list = &list, .num_sge = 1}, *bad;
  return ibv_post_recv(qp, &it, &bad);
}

void receive(struct ibv_qp* qp, uint64_t id, Buffer into) { NEED(!try_receive(qp, id, into)); }
