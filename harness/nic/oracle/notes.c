// Putting what a corner sees into words.

#include <endian.h>
#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "rig.h"

void note(const char* format, ...) {
  static bool has_noted;
  char text[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  dprintf(STDOUT_FILENO, "%s %s", has_noted ? ";" : "", text);
  has_noted = true;
}

void note_status(int status) { note(status ? "refused" : "accepted"); }

void note_made(const void* object) { note_status(!object); }

bool await_completion(struct ibv_cq* cq, Patience patience, struct ibv_wc* completion) {
  for (unsigned waited_us = 0;;) {
    const int count = ibv_poll_cq(cq, 1, completion);
    if (count != 0 || waited_us > patience * 1000) return count > 0;
    const unsigned pause_us = 100 + waited_us / 4;
    usleep(pause_us);
    waited_us += pause_us;
  }
}

bool await_readable(int descriptor, Patience patience) {
  return poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, patience) == 1;
}

struct ibv_wc note_completion(struct ibv_cq* cq, Patience patience) {
  struct ibv_wc it;
  if (!await_completion(cq, patience, &it)) {
    note("no completion");
    return (struct ibv_wc){.status = IBV_WC_GENERAL_ERR};
  }
  const char* outcome = it.status == IBV_WC_SUCCESS        ? "completes"
                        : it.status == IBV_WC_WR_FLUSH_ERR ? "is flushed"
                                                           : "fails";
  if (it.wr_id) {
    note("#%" PRIu64 " %s", it.wr_id, outcome);
  } else {
    note("%s", outcome);
  }
  return it;
}

void note_details(struct ibv_cq* cq) {
  const struct ibv_wc it = note_completion(cq, PATIENTLY);
  if (it.status != IBV_WC_SUCCESS) return;
  note("opcode %d", it.opcode);
  // A send's or a write's length is not defined.
  if (it.opcode != IBV_WC_SEND && it.opcode != IBV_WC_RDMA_WRITE) note("length %u", it.byte_len);
  if (it.opcode & IBV_WC_RECV && it.wc_flags & IBV_WC_WITH_IMM) {
    note("immediate %#x", be32toh(it.imm_data));
  }
}

void note_request(struct ibv_qp* qp, Request request) {
  if (try_post(qp, request)) {
    note("refused");
  } else {
    note_completion(qp->send_cq, PATIENTLY);
  }
}

void note_bytes(Buffer buffer) {
  uint32_t first = 0, end = buffer.length, hash = 0;
  while (first < end && !buffer.bytes[first]) first++;
  while (first < end && !buffer.bytes[end - 1]) end--;
  for (uint32_t at = first; at < end; at++) hash = hash * 31 + buffer.bytes[at];
  if (first == end) {
    note("untouched");
  } else {
    note("bytes %u to %u hash to %x", first, end, hash);
  }
}

void note_state(struct ibv_qp* qp) {
  static const char* const names[] = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
  // The end that refuses a request may answer before it changes its state.
  usleep(2000);
  const enum ibv_qp_state state = query(qp).qp_state;
  note("in %s", state <= IBV_QPS_ERR ? names[state] : "no state");
}

void note_event(const void* object, Patience patience) {
  struct ibv_async_event event;
  if (!await_readable(context->async_fd, patience)) {
    note("no event");
    return;
  }
  NEED(!ibv_get_async_event(context, &event));
  note("event %d about %s", event.event_type, event.element.qp == object ? "it" : "another");
  ibv_ack_async_event(&event);
}

void note_traffic(Pair pair) {
  const Buffer to = target(8);
  note_request(pair.near, write_of(source(8), to));
  note_bytes(to);
}
