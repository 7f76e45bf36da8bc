// The releases and acquires of the contract, with no other fence near them.
#include "case_kernel.h"

// Block 0 reads the destination, so that its cache holds the old bytes, and then waits. Only then
// does block 1 put. It has to be another block, because a put empties its own block's cache.
template <typename Wait>
DEVICE void waitWithWarmCache(ncclGin gin, Peer own, Span flag, Span src, Holds old, Holds fresh,
                              Awaited done, Wait wait) {
  if (device::block() == 0) {
    old.check(ncclCoopCta());
    if (device::thread() == 0) done.note();
    device::syncBlock();
    if (device::thread() == 0) device::storeRelaxed(flag.words(), 1);
    wait();
    fresh.check(ncclCoopCta());
  } else if (device::thread() == 0) {
    for (device::Backoff backoff; device::loadAcquire(flag.words()) == 0;) backoff.pause();
    const auto put = [&](auto signal) {
      gin.put(ncclTeamWorld(gin.comm), own, fresh.window, fresh.offset, src.window, src.offset,
              src.bytes, signal);
    };
#if HAS_VA_SIGNALS
    if (done.window) return put(ncclGin_VASignalInc{done.window, done.offset});
#endif
    put(ncclGin_SignalInc{done.id});
  }
}

CASE_KERNEL(wait_acquires, Peer own, Span flag, Span src, Holds old, Holds fresh, Awaited done) {
  const ncclGin gin(comm, context);
  waitWithWarmCache(gin, own, flag, src, old, fresh, done, [&] {
#if HAS_VA_SIGNALS
    if (done.window)
      return void(gin.waitSignal(ncclCoopCta(), done.window, done.offset, done.value));
#endif
    gin.waitSignal(ncclCoopCta(), done.id, done.value);
  });
}

CASE_KERNEL(read_acquires, Peer own, Span flag, Span src, Holds old, Holds fresh, Awaited done) {
  const ncclGin gin(comm, context);
  const auto read = [&] {
#if HAS_VA_SIGNALS
    if (done.window) return gin.readSignal(done.window, done.offset);
#endif
    return gin.readSignal(done.id);
  };
  waitWithWarmCache(gin, own, flag, src, old, fresh, done, [&] {
    for (device::Backoff backoff; read() < done.value;) backoff.pause();
  });
}

CASE_KERNEL(follow_acquires, Peer own, Span flag, Span src, Holds old, Holds fresh, Awaited done) {
  const ncclGin gin(comm, context);
  waitWithWarmCache(gin, own, flag, src, old, fresh, done, [&] {
    uint64_t before, delta;
    gin.waitSignalFollowShadow(ncclCoopCta(), done.id, done.value, &before, &delta);
  });
}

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

CASE_KERNEL(signal_releases, Peer next, Peer previous, Written src, Holds old, Holds fetched,
            Awaited done, Completion landed) {
#if HAS_GET
  if (device::thread() != 0) return;
  const ncclGin gin(comm, context);
  const ncclTeam world = ncclTeamWorld(comm);
  done.note();
  src.fill(ncclCoopThread());
  gin.signal(world, next, ncclGin_SignalInc{done.id});
  gin.waitSignal(ncclCoopThread(), done.id, done.value);
  landed.note();
  old.check(ncclCoopThread());
  gin.get(world, previous, src.window, src.offset, fetched.window, fetched.offset, src.bytes);
  gin.flush(ncclCoopThread());
  fetched.check(ncclCoopThread());
#endif
}

CASE_KERNEL(timed_wait_acquires, Peer own, Span flag, Span src, Holds old, Holds fresh,
            Awaited done) {
#if HAS_TIMED_WAITS
  // Hours, so that the case's own deadline comes first.
  constexpr uint64_t kCycles = uint64_t{1} << 46;
  const ncclGin gin(comm, context);
  const ncclCoopCta block;
  waitWithWarmCache(gin, own, flag, src, old, fresh, done, [&] {
    if (done.window) {
      gin.waitSignal(block, done.window, done.offset, done.value, 64, kAcquire, kCycles);
    } else {
      gin.waitSignal(block, done.id, done.value, 64, kAcquire, kCycles);
    }
  });
#endif
}
