// A program of the verbs. It links libibverbs or, with -DOPENED, opens it as NCCL does.
//
// usage: user EXPERIMENT OWN PEER
// The two names are those of files through which the ends meet. If they are the same, the queue
// pair leads to itself.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef OPENED
#define VERB(name) ((typeof(&name))dlvsym(dlopen("libibverbs.so", RTLD_NOW), #name, "IBVERBS_1.1"))
#else
#define VERB(name) (name)
#endif

#define CHECK(condition) \
  if (!(condition)) fprintf(stderr, "failed: %s\n", #condition), exit(1)

enum { BYTES = 4096, ROUNDS = 10, ADDEND = 5 };
enum { REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC };

static struct memory {
  unsigned char source[BYTES];
  volatile unsigned char destination[BYTES];
  volatile uint64_t signal, fetched;
} memory;

static struct end {
  uint64_t address;
  uint32_t key, number, lid;
} own, peer;

static const char *own_name, *peer_name;
static struct ibv_qp* qp;
static uint32_t local_key;

static void meet(const char* round) {
  char name[64];
  snprintf(name, sizeof name, "%s.%s", own_name, round);
  FILE* file = fopen(name, "w");
  CHECK(file && fwrite(&own, sizeof own, 1, file) == 1 && fclose(file) == 0);
  snprintf(name, sizeof name, "%s.%s", peer_name, round);
  for (size_t count = 0; count == 0; usleep(1000)) {
    if (!(file = fopen(name, "r"))) continue;
    count = fread(&peer, sizeof peer, 1, file);
    fclose(file);
  }
}

static void open_queue_pair(void) {
  struct ibv_device** devices = VERB(ibv_get_device_list)(NULL);
  CHECK(devices && devices[0]);
  printf("device %s\n", VERB(ibv_get_device_name)(devices[0]));
  struct ibv_context* context = VERB(ibv_open_device)(devices[0]);
  struct ibv_port_attr port;
  CHECK(context && VERB(ibv_query_port)(context, 1, (void*)&port) == 0);
  struct ibv_pd* pd = VERB(ibv_alloc_pd)(context);
  struct ibv_mr* mr =
      VERB(ibv_reg_mr)(pd, &memory, sizeof memory, IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS);
  struct ibv_cq* cq = VERB(ibv_create_cq)(context, 4, NULL, NULL, 0);
  struct ibv_qp_init_attr init = {.send_cq = cq,
                                  .recv_cq = cq,
                                  .cap = {.max_send_wr = 4, .max_send_sge = 1},
                                  .qp_type = IBV_QPT_RC,
                                  .sq_sig_all = 1};
  CHECK(mr && (qp = VERB(ibv_create_qp)(pd, &init)));
  local_key = mr->lkey;
  own = (struct end){(uintptr_t)&memory, mr->rkey, qp->qp_num, port.lid};
}

static void enter(enum ibv_qp_state state, int mask) {
  struct ibv_qp_attr path = {.qp_state = state,
                             .port_num = 1,
                             .qp_access_flags = REMOTE_ACCESS,
                             .ah_attr = {.dlid = peer.lid, .port_num = 1},
                             .path_mtu = IBV_MTU_1024,
                             .dest_qp_num = peer.number,
                             .max_dest_rd_atomic = 1,
                             .max_rd_atomic = 1};
  CHECK(VERB(ibv_modify_qp)(qp, &path, IBV_QP_STATE | mask) == 0);
}

static void connect_to_peer(void) {
  meet("opened");
  enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  enter(IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                         IBV_QP_MAX_QP_RD_ATOMIC);
  // A refused request puts the responder in the error state, which does not lead to RTS.
  meet("connected");
}

static void write_and_signal(unsigned char value) {
  memset(memory.source, value, BYTES);
  struct ibv_sge source = {(uintptr_t)memory.source, BYTES, local_key};
  struct ibv_sge fetched = {(uintptr_t)&memory.fetched, 8, local_key};
  struct ibv_send_wr add = {
      .sg_list = &fetched,
      .num_sge = 1,
      .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
      .wr.atomic = {peer.address + offsetof(struct memory, signal), ADDEND, 0, peer.key}};
  struct ibv_send_wr write = {
      .next = &add,
      .sg_list = &source,
      .num_sge = 1,
      .opcode = IBV_WR_RDMA_WRITE,
      .wr.rdma = {peer.address + offsetof(struct memory, destination), peer.key}};
  struct ibv_send_wr* bad;
  CHECK(ibv_post_send(qp, &write, &bad) == 0);
}

// Gives the first status that is not success.
static int await_both(void) {
  struct ibv_wc done;
  for (int count = 0; count < 2; count++) {
    int polled;
    while ((polled = ibv_poll_cq(qp->send_cq, 1, &done)) == 0) continue;
    CHECK(polled == 1);
    if (done.status != IBV_WC_SUCCESS) break;
  }
  return done.status;
}

static int wrong_bytes(unsigned char value) {
  int count = 0;
  for (int at = 0; at < BYTES; at++) count += memory.destination[at] != value;
  return count;
}

static void transfer(void) {
  write_and_signal(0xff);
  const int status = await_both();
  meet("finished");
  printf("status %d, %d wrong bytes, %d bits in the last, signal %d\n", status, wrong_bytes(0xff),
         __builtin_popcount(memory.destination[BYTES - 1]), (int)memory.signal);
}

// Looks at the data once the signal, or else the completions, have come. A busy machine may hide
// the race in some rounds.
static void race(int trusts_signal) {
  for (int round = 1; round <= ROUNDS; round++) {
    write_and_signal(round);
    if (!trusts_signal) CHECK(await_both() == IBV_WC_SUCCESS);
    while (trusts_signal && memory.signal != round * ADDEND) sched_yield();
    __sync_synchronize();
    if (wrong_bytes(round) > 0) {
      puts("the data was late");
      return;
    }
    if (trusts_signal) CHECK(await_both() == IBV_WC_SUCCESS);
  }
  puts("the data was always there");
}

static void use_what_is_missing(void) {
  CHECK(!VERB(ibv_create_ah_from_wc)(qp->pd, &(struct ibv_wc){}, NULL, 1) && errno == EOPNOTSUPP);
  CHECK(VERB(ibv_attach_mcast)(qp, &(union ibv_gid){}, 0) == EOPNOTSUPP);
  CHECK(!ibv_alloc_mw(qp->pd, IBV_MW_TYPE_1) && errno == EOPNOTSUPP);
  // It takes no handle, and so is the real library's.
  CHECK(strcmp(VERB(ibv_wc_status_str)(IBV_WC_SUCCESS), "success") == 0);
}

int main(int argc, char** argv) {
  CHECK(argc == 4);
  alarm(60);
  const char* experiment = argv[1];
  own_name = argv[2], peer_name = argv[3];
  open_queue_pair();
  connect_to_peer();
  if (strncmp(experiment, "wrong-key", 9) == 0) peer.key = ~peer.key;
  if (strstr(experiment, "-then-hang")) {
    // Never answering is the only way to leave a peer's requests unfinished.
    if (strcmp(experiment, "stop-then-hang") == 0) raise(SIGSTOP);
    usleep(200000);
    write_and_signal(1);
    pause();
  } else if (strcmp(experiment, "missing") == 0) {
    use_what_is_missing();
  } else if (strcmp(experiment, "idle") == 0) {
    meet("finished");
  } else if (strncmp(experiment, "trust-", 6) == 0) {
    race(strcmp(experiment, "trust-signal") == 0);
  } else {
    transfer();
  }
  return 0;
}
