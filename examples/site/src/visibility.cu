#include "case_kernel.h"

CASE_KERNEL(put_releases, Peer next, Written src, Arrives dst, Awaited done) {
  if (device::thread() != 0) return;
  const ncclGin gin(comm, context);
  done.note();
  src.fill(ncclCoopThread());
  gin.put(ncclTeamWorld(comm), next, dst.window, dst.offset, src.window, src.offset, dst.bytes,
          ncclGin_SignalInc{done.id});
  gin.waitSignal(ncclCoopThread(), done.id, done.value);
  dst.check(ncclCoopThread());
}
