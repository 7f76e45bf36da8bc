// What only the reference's proxy channel can show.
#include "shmem_kernel.h"

// Counts the threads whose scalar had a transfer to itself. The first warp reads a row.
SHMEM_KERNEL(count_lone_gets, Span src, Answer alone, Peer next) {
#ifdef GIN_TESTS_REFERENCE
  if (device::thread() >= device::kWarpSize) return;
  next.note();
  device::syncWarp();
  const uint64_t* const from = src.as<uint64_t>() + device::thread();
  const Reply reply = reference::shmem::getScalar(from, 8, next, NVSHMEMX_QP_DEFAULT);
  alone.give(device::countBits(device::ballot(reply.sharers == 1)));
#endif
}

// One block waits for a flag that nothing raises, and another may ask for the exit.
SHMEM_KERNEL(exit_or_wait, bool exits, uint32_t status, Flags never) {
  if (!exits) return awaitFlag(never);
  if (device::thread() == 0) nvshmem_global_exit(status);
}
