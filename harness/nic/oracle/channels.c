// Completion channels.

#include <fcntl.h>
#include <stddef.h>

#include "rig.h"

// The far end's receives complete in `cq`, which has `channel`.
typedef struct {
  struct ibv_comp_channel* channel;
  struct ibv_cq* cq;
  Pair pair;
} Watched;

static Watched watched(void) {
  Watched it;
  NEED(it.channel = ibv_create_comp_channel(context));
  NEED(it.cq = ibv_create_cq(context, DEPTH, &limits, it.channel, 0));
  struct ibv_qp_init_attr init = usual_qp();
  init.recv_cq = it.cq;
  it.pair = connect_pair(new_qp(), qp_from(init));
  return it;
}

static void deliver(Watched it, unsigned flags) {
  Request message = send_of(source(8));
  message.send_flags |= flags;
  receive(it.pair.far, 0, target(8));
  post(it.pair.near, message);
  NEED(await_completion(it.pair.near->send_cq, PATIENTLY, &(struct ibv_wc){0}));
}

static void note_wake(Watched it, Patience patience) {
  struct ibv_cq* cq;
  void* cq_context;
  if (!await_readable(it.channel->fd, patience)) {
    note("sleeps");
    return;
  }
  NEED(!ibv_get_cq_event(it.channel, &cq, &cq_context));
  note(cq == it.cq && cq_context == &limits ? "wakes" : "wakes for another");
  ibv_ack_cq_events(cq, 1);
}

CORNER(channel_that_is_not_armed) {
  const Watched it = watched();
  deliver(it, 0);
  note_wake(it, BRIEFLY);
}

CORNER(channel_wakes_once_for_each_arming) {
  const Watched it = watched();
  NEED(!ibv_req_notify_cq(it.cq, 0) && !ibv_req_notify_cq(it.cq, 0));
  deliver(it, 0);
  note_wake(it, PATIENTLY);
  deliver(it, 0);
  note_wake(it, BRIEFLY);
}

CORNER(channel_armed_after_the_completion) {
  const Watched it = watched();
  deliver(it, 0);
  note_wake(it, BRIEFLY);
  NEED(!ibv_req_notify_cq(it.cq, 0));
  note_wake(it, BRIEFLY);
}

CORNER(channel_armed_for_solicited_messages) {
  const Watched it = watched();
  NEED(!ibv_req_notify_cq(it.cq, 1));
  deliver(it, 0);
  note_wake(it, BRIEFLY);
  deliver(it, IBV_SEND_SOLICITED);
  note_wake(it, PATIENTLY);
}

CORNER(channel_armed_for_solicited_messages_wakes_for_a_failure) {
  const Watched it = watched();
  NEED(!ibv_req_notify_cq(it.cq, 1));
  receive(it.pair.far, 0, target(4));
  note_request(it.pair.near, send_of(source(8)));
  note_wake(it, BRIEFLY);
}

CORNER(channel_that_does_not_block) {
  const Watched it = watched();
  NEED(!fcntl(it.channel->fd, F_SETFL, O_NONBLOCK));
  note_status(ibv_get_cq_event(it.channel, &(struct ibv_cq*){0}, &(void*){0}));
}

CORNER(channel_destroyed_under_a_cq) {
  const Watched it = watched();
  note_status(ibv_destroy_comp_channel(it.channel));
  NEED(!ibv_destroy_qp(it.pair.far) && !ibv_destroy_cq(it.cq));
  note_status(ibv_destroy_comp_channel(it.channel));
}

CORNER(channel_forgets_a_cq_that_is_destroyed) {
  const Watched it = watched();
  NEED(!ibv_req_notify_cq(it.cq, 0));
  deliver(it, 0);
  NEED(await_readable(it.channel->fd, PATIENTLY));
  NEED(!ibv_destroy_qp(it.pair.far));
  note_status(ibv_destroy_cq(it.cq));
  note(await_readable(it.channel->fd, BRIEFLY) ? "wakes" : "sleeps");
}

CORNER(arming_without_a_channel) { note_status(ibv_req_notify_cq(new_cq(4), 0)); }
