// The LTTng-UST provider `gin_tests`. LTTng includes this file several times.
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER gin_tests
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "provider.h"

#if !defined(GIN_TESTS_PROVIDER_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define GIN_TESTS_PROVIDER_H

#include <lttng/tracepoint.h>
#include <stdint.h>

// In the order of `Tracepoint` in event.rs.
// clang-format off
#define GIN_TESTS_KINDS(X) \
  X(send) X(control_sent) X(control_received) \
  X(segment_started) X(segment_completed) X(segment_received) \
  X(receive) X(eager_receive) X(completion) X(flush) X(pending_insert) X(pending_remove)

#define GIN_TESTS_ARGS LTTNG_UST_TP_ARGS(const char*, what, const uint64_t*, numbers)

LTTNG_UST_TRACEPOINT_EVENT_CLASS(gin_tests, event, GIN_TESTS_ARGS, LTTNG_UST_TP_FIELDS(
  lttng_ust_field_string(what, what)
  lttng_ust_field_integer(uint64_t, device, numbers[0])
  lttng_ust_field_integer(uint64_t, rail, numbers[1])
  lttng_ust_field_integer_hex(uint64_t, connection, numbers[2])
  lttng_ust_field_integer(uint64_t, peer, numbers[3])
  lttng_ust_field_integer(uint64_t, seq, numbers[4])
  lttng_ust_field_integer(uint64_t, size, numbers[5])
  lttng_ust_field_integer(uint64_t, request, numbers[6])
  lttng_ust_field_integer_hex(uint64_t, queue_pair, numbers[7])))
// clang-format on

#define GIN_TESTS_INSTANCE(name) \
  LTTNG_UST_TRACEPOINT_EVENT_INSTANCE(gin_tests, event, gin_tests, name, GIN_TESTS_ARGS)
GIN_TESTS_KINDS(GIN_TESTS_INSTANCE)

#endif

#include <lttng/tracepoint-event.h>
