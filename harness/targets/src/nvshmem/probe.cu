// Gives what NVSHMEM's kernels go by when they pick a transport: 0 for the proxy, 1 for IBGDA and 2
// for GPUNetIO's GDAKI. No call of the API tells, so it reads the state that they read.
#include "shmem_kernel.h"

KERNEL gin_probe_transport(KERNEL_CONSTANT ShmemComm, KERNEL_CONSTANT Launch launch) {
  if (device::block() >= launch.blocks || device::thread() != 0) return;
#if NVSHMEM_VENDOR_VERSION >= 30700
  launch.outcomes[0].value = nvshmemi_device_state_d.selected_device_transport;
#else
  launch.outcomes[0].value = nvshmemi_device_state_d.ibgda_is_initialized;
#endif
  // A call, so that the module is linked as a case's is.
  if (launch.steps[0].value != 0) nvshmem_quiet();
}
