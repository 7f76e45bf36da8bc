// What a block reads of bytes that are in its cache, with no fence near but the library's own.
#include "shmem_kernel.h"

// As `Holds::check`, for whole words, with loads that the cache may answer on the CPU too.
DEVICE void checkThroughCache(const Holds& range, Coop by) {
  const Group group(by);
  WrongBytes wrong;
  for (int64_t word = range.bytes / 8 - 1 - group.rank; word >= 0; word -= group.size) {
    const uint64_t seen = device::loadCached(range.as<uint64_t>() + word);
    wrong.compare(8 * word, 8, seen, contentAt(range.content, 8 * word));
  }
  wrong.addTo(range.outcome);
}

// Block 0 reads the destination, and then waits. Only then does block 1 put. The put is to this PE,
// because the cache is lost whenever another PE takes its turn on the GPU.
template <typename Wait>
DEVICE void waitWithWarmCache(Span warm, Span src, Holds old, Holds fresh, Flags done, int own,
                              Wait wait) {
  if (device::block() == 0) {
    done.note();
    checkThroughCache(old, Coop::Block);
    onFirstThread([&] {
      device::storeRelaxed(warm.as<uint64_t>(), 1);
      wait();
    });
    checkThroughCache(fresh, Coop::Block);
  } else if (device::thread() == 0) {
    for (device::Backoff backoff; device::loadAcquire(warm.as<uint64_t>()) == 0;) backoff.pause();
    nvshmem_putmem_signal(fresh.at, src.at, src.bytes, done.words, 1, NVSHMEM_SIGNAL_ADD, own);
  }
}

SHMEM_KERNEL(signal_wait_over_cached, Span warm, Span src, Holds old, Holds fresh, Flags done,
             Peer own) {
  waitWithWarmCache(warm, src, old, fresh, done, own,
                    [&] { nvshmem_signal_wait_until(done.words, NVSHMEM_CMP_EQ, done.value); });
}

SHMEM_KERNEL(wait_over_cached, Span warm, Span src, Holds old, Holds fresh, Flags done, Peer own) {
  waitWithWarmCache(warm, src, old, fresh, done, own,
                    [&] { nvshmem_uint64_wait_until(done.words, NVSHMEM_CMP_EQ, done.value); });
}

SHMEM_KERNEL(test_over_cached, Span warm, Span src, Holds old, Holds fresh, Flags done, Peer own) {
  waitWithWarmCache(warm, src, old, fresh, done, own, [&] {
    device::Backoff backoff;
    while (!nvshmem_uint64_test(done.words, NVSHMEM_CMP_EQ, done.value)) backoff.pause();
  });
}

// The first warp gets. Meanwhile the second keeps reading the bytes beside the destination, which
// share its sector of the cache.
SHMEM_KERNEL(get_beside_reader, Coop by, Span over, Holds beside, Span src, Holds dst, Peer next) {
  if (device::thread() == device::kWarpSize) {
    for (device::Backoff backoff; device::loadRelaxed(over.as<uint64_t>()) == 0; backoff.pause()) {
      checkThroughCache(beside, Coop::Thread);
    }
  }
  if (Group(by).index != 0) return;
  if (device::thread() == 0) next.note();
  CALL_BY(by, getmem, dst.at, src.at, src.bytes, next);
  checkThroughCache(dst, by);
  if (device::thread() == 0) device::storeRelaxed(over.as<uint64_t>(), 1);
}
