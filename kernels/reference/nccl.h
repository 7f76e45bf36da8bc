// The reference's counterpart of the host header: the release whose API it offers, and its results.
#pragma once

#define NCCL_VERSION_CODE 23207
#define GIN_TESTS_REFERENCE 1

enum ncclResult_t { ncclSuccess = 0, ncclRemoteError = 6, ncclTimeout = 8 };
