// The library under test, and which parts of the API its release has.
#pragma once
#if __has_include(<nccl.h>)
#include <nccl.h>
#else
#include <rccl/rccl.h>
#endif
#include <nccl_device.h>

#include "../abi/kernel_comm.h"

#define SINCE(major, minor, patch) (NCCL_VERSION_CODE >= (major)*10000 + (minor)*100 + (patch))

#ifdef GIN_TESTS_REFERENCE
#define IS_REFERENCE 1
#else
#define IS_REFERENCE 0
#endif

#define HAS_PROPERTIES SINCE(2, 29, 2)
// Earlier releases declare ncclBarrierSession, but its constructors do not compile.
#define HAS_HYBRID_BARRIER SINCE(2, 29, 7)
#define HAS_VA_SIGNALS SINCE(2, 29, 7)
#define HAS_OPT_FLAGS SINCE(2, 29, 7)
#define HAS_CONNECTION_TYPES SINCE(2, 29, 7)
#define HAS_GET SINCE(2, 30, 3)
#define HAS_TIMED_BARRIERS SINCE(2, 30, 3)
#define HAS_WORLD_BARRIER SINCE(2, 30, 3)
#define HAS_TRAFFIC_CLASS SINCE(2, 30, 3)
// RCCL's headers lack the tags of segments.
#ifdef __HIP__
#define HAS_SEGMENTS IS_REFERENCE
#else
#define HAS_SEGMENTS SINCE(2, 30, 4)
#endif
#define HAS_STRENGTHS SINCE(2, 30, 5)
#define HAS_FENCES SINCE(2, 30, 5)
// 2.30.3 and 2.30.4 have two of the three modes, and lack that of one thread.
#define HAS_SHARING_MODES SINCE(2, 30, 7)
#define HAS_TIMED_WAITS SINCE(2, 31, 2)
#define HAS_CUSTOM_STRIDE SINCE(2, 31, 2)
#define HAS_CUSTOM_ARRAY SINCE(2, 32, 6)
#define HAS_HOST_CHANNELS SINCE(2, 31, 2)
// 2.32.6 has neither in its headers. The reference keeps both, as RCCL's tests use them.
#define HAS_COOP_ANY (IS_REFERENCE || (SINCE(2, 29, 2) && !SINCE(2, 32, 6)))
#define HAS_C_TIMED_WAITS (IS_REFERENCE || (SINCE(2, 32, 3) && !SINCE(2, 32, 6)))
