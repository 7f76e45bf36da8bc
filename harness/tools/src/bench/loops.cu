// The timed loops, written as a program would write them.
#include "case_kernel.h"

// A record holds when one round began and when it ended. `round` counts from 1.
template <typename Body>
DEVICE void timeRounds(Span records, Body body) {
  Record* const times = reinterpret_cast<Record*>(records.words());
  for (uint64_t round = 1; round <= records.bytes / sizeof(Record); round++) {
    const uint64_t start = device::nanoseconds();
    body(round);
    if (device::thread() == 0) times[round - 1] = {start, device::nanoseconds()};
  }
}

// A put with a signal and the same back, or with no bytes a signal alone.
CASE_KERNEL(round_trip, bool starts, Peer peer, Span src, Span dst, Awaited done, Span records) {
  if (device::thread() != 0) return;
  const ncclGin gin(comm, context);
  const ncclTeam world = ncclTeamWorld(comm);
  done.note();
  timeRounds(records, [&](uint64_t round) {
    if (!starts) gin.waitSignal(ncclCoopThread(), done.id, round);
    if (src.bytes == 0) {
      gin.signal(world, peer, ncclGin_SignalInc{done.id});
    } else {
      gin.put(world, peer, dst.window, dst.offset, src.window, src.offset, src.bytes,
              ncclGin_SignalInc{done.id});
    }
    if (starts) gin.waitSignal(ncclCoopThread(), done.id, round);
  });
}

CASE_KERNEL(put_to_counter, Peer peer, Span src, Span dst, Awaited sent, Span records) {
  if (device::thread() != 0) return;
  const ncclGin gin(comm, context);
  const ncclTeam world = ncclTeamWorld(comm);
  sent.note();
  timeRounds(records, [&](uint64_t round) {
    gin.put(world, peer, dst.window, dst.offset, src.window, src.offset, src.bytes, ncclGin_None{},
            ncclGin_CounterInc{sent.id});
    gin.waitCounter(ncclCoopThread(), sent.id, round);
  });
}

// Each of `lanes` threads makes `repeats` puts. If `done` has a value, a signal follows and is
// answered.
CASE_KERNEL(put_stream, Peer peer, Span src, Span dst, uint32_t lanes, uint32_t repeats,
            Awaited done, Span records) {
  const ncclGin gin(comm, context);
  const ncclTeam world = ncclTeamWorld(comm);
  const size_t bytes = src.bytes / lanes / repeats;
  if (device::thread() == 0) done.note();
  timeRounds(records, [&](uint64_t round) {
    for (uint32_t i = 0; i < repeats && device::thread() < lanes; i++) {
      const size_t shift = (device::thread() * repeats + i) * bytes;
      gin.put(world, peer, dst.window, dst.offset + shift, src.window, src.offset + shift, bytes);
    }
    device::syncBlock();
    if (device::thread() == 0) {
      if (done.value > 0) gin.signal(world, peer, ncclGin_SignalInc{done.id});
      gin.flush(ncclCoopThread());
      if (done.value > 0) gin.waitSignal(ncclCoopThread(), done.id, round);
    }
    device::syncBlock();
  });
}

CASE_KERNEL(get_and_flush, Peer peer, Span src, Span dst, Completion landed, Span records) {
#if HAS_GET
  if (device::thread() != 0) return;
  const ncclGin gin(comm, context);
  const ncclTeam world = ncclTeamWorld(comm);
  landed.note();
  timeRounds(records, [&](uint64_t) {
    gin.get(world, peer, src.window, src.offset, dst.window, dst.offset, src.bytes);
    gin.flush(ncclCoopThread());
  });
#endif
}

CASE_KERNEL(barrier_of_all, Barrier barrier, Span records) {
  const ncclGin gin(comm, context);
  const ncclCoopCta block;
#if HAS_FENCES
  constexpr ncclGinFenceLevel kNoFence = ncclGinFenceLevel::None;
#else
  constexpr ncclGinFenceLevel kNoFence = ncclGinFenceLevel::Relaxed;
#endif
  const auto session = [&]() -> ncclGinBarrierSession<ncclCoopCta> {
#if HAS_WORLD_BARRIER
    if (barrier.kind == BarrierKind::World) return {block, gin, ncclTeamTagWorld(), barrier.index};
#else
    if (barrier.kind == BarrierKind::World)
      return {block, gin, ncclTeamWorld(comm), kernelCommOf(comm).fallbackWorldBarrier,
              barrier.index};
#endif
    return {block, gin, ncclTeamTagRail(), barrier.index};
  };
  if (device::thread() == 0) barrier.note();
  timeRounds(records,
             [&](uint64_t) { session().sync(block, cuda::memory_order_acq_rel, kNoFence); });
}

CASE_KERNEL(alltoall, Peer next, Span src, Span dst, Awaited done, Span records) {
  if (device::thread() != 0) return;
  const ncclGin gin(comm, context);
  const ncclTeam world = ncclTeamWorld(comm);
  const size_t bytes = src.bytes / world.nRanks;
  done.note();
  timeRounds(records, [&](uint64_t round) {
    for (int i = 0; i < world.nRanks; i++) {
      const int peer = (next + i) % world.nRanks;
      gin.put(world, peer, dst.window, dst.offset + world.rank * bytes, src.window,
              src.offset + peer * bytes, bytes, ncclGin_SignalInc{done.id});
    }
    gin.waitSignal(ncclCoopThread(), done.id, round * world.nRanks);
  });
}
