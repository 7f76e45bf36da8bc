// The coops beyond a thread, a warp and a block.
#pragma once
#include "core.h"

namespace reference {

constexpr uint32_t kSpanIds = 16;

// For each id of a span, how often one of its warps has arrived at a synchronisation.
DEVICE uint64_t* spanArrivals() {
  BLOCK_SHARED uint64_t arrivals[kSpanIds];
  return arrivals;
}

}  // namespace reference

// As in RCCL, a whole block calls this before it uses a span.
DEVICE void ncclCoopNamedBarrierInit() {
  if (device::thread() < reference::kSpanIds) reference::spanArrivals()[device::thread()] = 0;
  device::syncBlock();
}

// Consecutive warps of a block. Spans that are in use at the same time have different ids.
struct ncclCoopWarpSpan {
  int firstWarp, warps, id;

  DEVICE ncclCoopWarpSpan(int firstWarp, int warps, int id)
      : firstWarp(firstWarp), warps(warps), id(id) {}

  DEVICE int thread_rank() const { return device::thread() - firstWarp * device::kWarpSize; }
  DEVICE int size() const { return warps * device::kWarpSize; }

  DEVICE void sync() const {
    device::fence();
    device::syncWarp();
    if (device::lane() == 0) {
      uint64_t* const arrivals = reference::spanArrivals() + id;
      const uint64_t all = (device::add(arrivals, 1) / warps + 1) * warps;
      for (device::Backoff backoff; device::loadRelaxed(arrivals) < all;) backoff.pause();
    }
    device::syncWarp();
    device::fence();
  }
};

// The lanes of this warp that are in `mask`.
struct ncclCoopLanes {
  uint32_t mask;

  DEVICE explicit ncclCoopLanes(uint32_t mask) : mask(mask) {}

  DEVICE int thread_rank() const { return device::rankAmong(mask); }
  DEVICE int size() const { return device::countBits(mask); }
  DEVICE void sync() const { device::syncLanes(mask); }
};

// A coop whose kind is known only at run time.
class ncclCoopAny {
 public:
  DEVICE ncclCoopAny(ncclCoopThread) : kind_(Kind::Thread) {}
  DEVICE ncclCoopAny(ncclCoopWarp) : kind_(Kind::Warp) {}
  DEVICE ncclCoopAny(ncclCoopCta) : kind_(Kind::Block) {}
  DEVICE ncclCoopAny(ncclCoopWarpSpan span) : kind_(Kind::Span), span_(span) {}

 private:
  enum class Kind { Thread, Warp, Block, Span } kind_;
  ncclCoopWarpSpan span_{0, 0, 0};

  template <typename Call>
  DEVICE auto with(Call call) const {
    if (kind_ == Kind::Thread) return call(ncclCoopThread());
    if (kind_ == Kind::Warp) return call(ncclCoopWarp());
    return kind_ == Kind::Block ? call(ncclCoopCta()) : call(span_);
  }

 public:
  DEVICE int thread_rank() const {
    return with([](auto coop) { return coop.thread_rank(); });
  }
  DEVICE int size() const {
    return with([](auto coop) { return coop.size(); });
  }
  DEVICE void sync() const {
    with([](auto coop) { coop.sync(); });
  }
};
