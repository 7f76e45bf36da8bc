// A block whose threads are out of step, for the kernels that test cooperative calls.
//
// A missing synchronisation shows only if the thread that it should have waited for is late. The
// leader is the thread that does a call's work: the first.
#pragma once
#include "portable.h"
#include "releases.h"

// The widest that a warp can be.
constexpr uint32_t kLeadersWarp = 64;

// Long enough for a request to be carried out, and for a rank that shares the GPU to get its turn.
DEVICE void beLate() { device::sleep(15000000); }

// Makes all but the leader's warp late for the next call.
DEVICE void followersComeLate() {
  if (device::thread() >= kLeadersWarp) beLate();
}

// Two threads that are in different warps, neither of them the leader's. A block needs 192 threads.
DEVICE bool isMiddle() { return device::thread() == kLeadersWarp; }
DEVICE bool isLast() { return device::thread() == device::threads() - 1; }

// The whole block as a coop. After each synchronisation some of its warps are held up, as any warp
// may be by the GPU's scheduler.
template <bool leaderIsSlow>
struct UnevenBlock : ncclCoopCta {
  DEVICE void sync() {
    ncclCoopCta::sync();
    if ((device::thread() < kLeadersWarp) == leaderIsSlow) device::sleep(200000);
  }
};
using SlowLeader = UnevenBlock<true>;
using SlowFollowers = UnevenBlock<false>;
