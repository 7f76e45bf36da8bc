// The probes of the provider, and the one function through which Rust fires them.
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "provider.h"

void gin_tests_tracepoint(uint32_t kind, const char* what, const uint64_t* numbers) {
  uint32_t next = 0;
#define FIRE(name) \
  if (kind == next++) lttng_ust_tracepoint(gin_tests, name, what, numbers);
  GIN_TESTS_KINDS(FIRE)
}
