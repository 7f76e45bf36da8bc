// Corner cases of the verbs, which ci/oracle runs on the software adapter and on Soft-RoCE.
//
// A corner asserts nothing. It notes what it sees, and the two runs must give the same notes.
// Adapters differ in their error codes, so notes say only what was refused and what effect there
// was. Each corner has a process of its own, with the device open, and so frees nothing.
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>

#define CORNER(name)                                                                     \
  static void name(void);                                                                \
  __attribute__((constructor)) static void add_##name(void) { add_corner(#name, name); } \
  static void name(void)

// For what a corner only prepares. If that fails, so does the whole run.
#define NEED(condition) ((condition) ? (void)0 : give_up(#condition))

enum {
  PAGE = 4096,
  PORT = 1,
  DEPTH = 16,
  REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
  ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS,
  TO_INIT = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
  TO_RTR = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
  TO_RTS = IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
           IBV_QP_MAX_QP_RD_ATOMIC,
};

extern struct ibv_context* context;
extern struct ibv_pd* pd;
extern struct ibv_device_attr limits;
extern struct ibv_port_attr port;

void add_corner(const char* name, void (*body)(void));
_Noreturn void give_up(const char* what);
void open_device(void);

// Memory.

// Some bytes of a region, and how requests name them.
typedef struct {
  uint8_t* bytes;
  uint32_t length;
  uint64_t address;
  uint32_t lkey, rkey;
  struct ibv_mr* mr;
} Buffer;

uint8_t* new_pages(size_t bytes);
Buffer buffer_of(struct ibv_mr* mr);
// These hold zeros.
Buffer buffer_with(uint32_t length, int access);
Buffer target(uint32_t length);
// This holds bytes that are never 0.
Buffer source(uint32_t length);
Buffer part(Buffer whole, int offset, uint32_t length);
struct ibv_sge entry(Buffer buffer);

// Queue pairs.

typedef struct {
  struct ibv_qp *near, *far;
} Pair;

struct ibv_cq* new_cq(int entries);
// With a completion queue for each of its queues.
struct ibv_qp_init_attr usual_qp(void);
struct ibv_qp* qp_from(struct ibv_qp_init_attr init);
struct ibv_qp* new_qp(void);
// Its retries last about 0.1 s, but for those that wait for a receive, which never end.
struct ibv_qp_attr path_to(const struct ibv_qp* peer);
int modify(struct ibv_qp* qp, enum ibv_qp_state state, int mask, struct ibv_qp_attr path);
// Takes it from RESET to `state`, and says whether every step was accepted.
bool bring_to(struct ibv_qp* qp, enum ibv_qp_state state, struct ibv_qp_attr path);
void enter(struct ibv_qp* qp, enum ibv_qp_state state);
Pair connect_pair(struct ibv_qp* near, struct ibv_qp* far);
Pair new_pair(void);
struct ibv_qp_attr query(struct ibv_qp* qp);

// Requests. Each is signalled.

typedef struct ibv_send_wr Request;

Request request(enum ibv_wr_opcode opcode, Buffer local, Buffer remote);
Request write_of(Buffer from, Buffer to);
Request read_of(Buffer from, Buffer into);
Request send_of(Buffer from);
Request add_of(Buffer cell, uint64_t addend, Buffer old);
Request swap_of(Buffer cell, uint64_t expected, uint64_t value, Buffer old);
int try_post(struct ibv_qp* qp, Request request);
void post(struct ibv_qp* qp, Request request);
int try_receive(struct ibv_qp* qp, uint64_t id, Buffer into);
void receive(struct ibv_qp* qp, uint64_t id, Buffer into);

// Notes.

// How long to wait, in milliseconds. Only what must not come is waited for briefly.
typedef enum { BRIEFLY = 100, PATIENTLY = 5000 } Patience;

__attribute__((format(printf, 1, 2))) void note(const char* format, ...);
// Of a call that gives 0 for success, and of one that gives an object.
void note_status(int status);
void note_made(const void* object);
bool await_completion(struct ibv_cq* cq, Patience patience, struct ibv_wc* completion);
bool await_readable(int descriptor, Patience patience);
// Notes whether the next completion is a success. It gives that completion.
struct ibv_wc note_completion(struct ibv_cq* cq, Patience patience);
// The same, with all that the completion says.
void note_details(struct ibv_cq* cq);
// Posts it, and notes its refusal or its completion.
void note_request(struct ibv_qp* qp, Request request);
// Which bytes are not 0, and a hash of them.
void note_bytes(Buffer buffer);
void note_state(struct ibv_qp* qp);
// Notes the next asynchronous event, and whether it is about `object`.
void note_event(const void* object, Patience patience);
// Whether a write from the near end still arrives.
void note_traffic(Pair pair);
