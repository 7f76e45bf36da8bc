// The reference's part of NVSHMEM's extensions: updating a signal, and queue pairs.
#pragma once

#include "nvshmem.h"

// clang-format off
#define SHMEM_ON_QUEUE_PAIR(NAME, T)                                                      \
  SHMEM_TRANSFERS(nvshmemx_, qp_##NAME##_put, qp_##NAME##_get, T, sizeof(T), int qp)      \
  SHMEM_SCALARS(nvshmemx_qp_##NAME, T, int qp)
SHMEM_EACH_TYPE(SHMEM_ON_QUEUE_PAIR)

// All queue pairs share one ring, so these order more than they are asked to.
#define SHMEM_ORDER(NAME, BY, CALL) \
  DEVICE void NAME(int, nvshmemx_qp_handle_t*, int) { reference::shmem::CALL(BY); }
SHMEM_BY_EACH(SHMEM_ORDER, nvshmemx_, qp_fence, fence)
SHMEM_BY_EACH(SHMEM_ORDER, nvshmemx_, qp_quiet, quiet)

DEVICE void nvshmemx_qp_signal_op(uint64_t* signal, uint64_t value, int op, int pe, int qp) {
  // clang-format on
  reference::shmem::update({signal, value, op}, pe, qp);
}

DEVICE void nvshmemx_signal_op(uint64_t* signal, uint64_t value, int op, int pe) {
  nvshmemx_qp_signal_op(signal, value, op, pe, NVSHMEMX_QP_DEFAULT);
}
