// Requests that break the rules of keys, bounds and lengths.

#include <stddef.h>

#include "rig.h"

// The request is not signalled, and another follows it. `to` is what it would have changed.
static Pair note_mistake(Request wrong, Buffer to) {
  const Pair pair = new_pair();
  const Buffer later = target(8);
  Request next = write_of(source(8), later);
  wrong.wr_id = 1;
  next.wr_id = 2;
  wrong.send_flags = 0;
  wrong.next = &next;
  receive(pair.far, 0, target(64));
  if (try_post(pair.near, wrong)) {
    note("refused");
  } else if (note_completion(pair.near->send_cq, PATIENTLY).wr_id == 1) {
    note_completion(pair.near->send_cq, PATIENTLY);
  }
  note_bytes(to);
  note_state(pair.near);
  return pair;
}

static void note_remote_mistake(Request wrong, Buffer to) {
  note_state(note_mistake(wrong, to).far);
}

static Buffer unknown_key(Buffer buffer) {
  buffer.lkey ^= 0x40000;
  buffer.rkey ^= 0x40000;
  return buffer;
}

static Buffer stale_key(Buffer buffer) {
  NEED(!ibv_dereg_mr(buffer.mr));
  return buffer;
}

static Buffer other_domain(Buffer buffer) {
  struct ibv_pd* other = ibv_alloc_pd(context);
  NEED(other);
  return buffer_of(ibv_reg_mr(other, buffer.bytes, buffer.length, ALL_ACCESS));
}

// The same bytes, in a region that is one byte short of them.
static Buffer short_region(Buffer buffer) {
  const Buffer shorter = buffer_of(ibv_reg_mr(pd, buffer.bytes, buffer.length - 1, ALL_ACCESS));
  return part(shorter, 0, buffer.length);
}

static Buffer late_region(Buffer buffer) {
  const Buffer later = buffer_of(ibv_reg_mr(pd, buffer.bytes + 1, buffer.length, ALL_ACCESS));
  return part(later, -1, buffer.length);
}

static Buffer rightless_region(Buffer buffer) {
  return buffer_of(ibv_reg_mr(pd, buffer.bytes, buffer.length, 0));
}

#define REMOTE_CORNERS(spoilt)                                    \
  CORNER(write_to_##spoilt) {                                     \
    const Buffer to = spoilt(target(3000));                       \
    note_remote_mistake(write_of(source(3000), to), to);          \
  }                                                               \
  CORNER(read_from_##spoilt) {                                    \
    const Buffer into = target(64);                               \
    note_remote_mistake(read_of(spoilt(source(64)), into), into); \
  }                                                               \
  CORNER(atomic_on_##spoilt) {                                    \
    const Buffer cell = spoilt(target(8));                        \
    note_remote_mistake(add_of(cell, 1, target(8)), cell);        \
  }

#define SOURCE_CORNER(spoilt)                           \
  CORNER(write_from_##spoilt) {                         \
    const Buffer to = target(64);                       \
    note_mistake(write_of(spoilt(source(64)), to), to); \
  }

#define DESTINATION_CORNERS(spoilt)                \
  CORNER(read_into_##spoilt) {                     \
    const Buffer into = spoilt(target(64));        \
    note_mistake(read_of(source(64), into), into); \
  }                                                \
  CORNER(receive_into_##spoilt) { note_receive(source(64), spoilt(target(64))); }

static void note_receive(Buffer from, Buffer into) {
  const Pair pair = new_pair();
  receive(pair.far, 1, into);
  receive(pair.far, 2, target(64));
  note_request(pair.near, send_of(from));
  if (note_completion(pair.far->recv_cq, PATIENTLY).status) {
    note_completion(pair.far->recv_cq, PATIENTLY);
  }
  note_bytes(into);
  note_state(pair.far);
}

#define ALL_CORNERS(spoilt) REMOTE_CORNERS(spoilt) SOURCE_CORNER(spoilt) DESTINATION_CORNERS(spoilt)

ALL_CORNERS(unknown_key)
ALL_CORNERS(stale_key)
ALL_CORNERS(other_domain)
ALL_CORNERS(short_region)
ALL_CORNERS(late_region)
REMOTE_CORNERS(rightless_region)
DESTINATION_CORNERS(rightless_region)

CORNER(write_to_an_address_that_wraps) {
  const Buffer to = target(64);
  Request it = write_of(source(64), to);
  it.wr.rdma.remote_addr = UINT64_MAX - 7;
  note_remote_mistake(it, to);
}

CORNER(atomic_that_is_not_aligned) {
  const Buffer cells = target(16);
  note_remote_mistake(add_of(part(cells, 4, 8), 1, target(8)), cells);
}

CORNER(atomic_with_a_short_result) {
  const Buffer cell = target(8);
  note_mistake(add_of(cell, 1, target(4)), cell);
}

CORNER(atomic_with_a_long_result) {
  const Buffer cell = target(8);
  note_mistake(add_of(cell, 1, target(16)), cell);
}

CORNER(atomic_with_a_read_only_result) {
  const Buffer old = rightless_region(target(8));
  note_mistake(add_of(source(8), 1, old), old);
}

CORNER(message_longer_than_its_receive) { note_receive(source(65), target(64)); }

CORNER(event_at_the_end_that_refuses) {
  const Pair pair = new_pair();
  note_request(pair.near, write_of(source(8), unknown_key(target(8))));
  note_event(pair.far, BRIEFLY);
}

CORNER(failure_spares_other_connections) {
  const Pair other = new_pair();
  note_request(new_pair().near, write_of(source(8), unknown_key(target(8))));
  note_traffic(other);
}
