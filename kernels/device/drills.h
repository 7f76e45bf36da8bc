// The timed loops of `gin-tests bench`. A record holds when one round began and when it ended.
#pragma once
#include "barriers.h"
#include "transfers.h"

DEVICE_OUTLINED void awaitSignals(const Call& call, uint64_t count) {
  call.gin().waitSignal(ncclCoopThread(), ncclGinSignal_t(call.step.cell.index), count);
}

// `round` counts from 1.
DEVICE void drillAlone(const Call& call, uint64_t round) {
  const Step& step = call.step;
  const Transfer transfer{call, 0};
  const ncclGin_SignalInc signal{ncclGinSignal_t(step.cell.index)};
  const ncclGin gin = call.gin();
  if (step.drill == Drill::Ping || step.drill == Drill::Pong) {
    if (step.drill == Drill::Pong) awaitSignals(call, round);
    step.bytes ? putBytes(transfer, signal) : signalWith(transfer, signal);
    if (step.drill == Drill::Ping) awaitSignals(call, round);
  } else if (step.drill == Drill::Counter) {
    const ncclGinCounter_t counter = step.counter.index;
    putBytes(transfer, ncclGin_None{}, ncclGin_CounterInc{counter});
    gin.waitCounter(ncclCoopThread(), counter, round);
  } else if (step.drill == Drill::Get) {
    get(transfer);
    gin.flush(ncclCoopThread());
  } else if (step.drill == Drill::Stream) {
    if (step.cell.kind != CellKind::None) signalWith(transfer, signal);
    gin.flush(ncclCoopThread());
    if (step.cell.kind != CellKind::None) awaitSignals(call, round);
  } else if (step.drill == Drill::Alltoall) {
    const ncclTeam world = call.team();
    for (int i = 1; i <= world.nRanks; i++) {
      const int peer = (world.rank + i) % world.nRanks;
      gin.put(world, peer, windowOf(step.dst.window), step.dst.offset + world.rank * step.bytes,
              windowOf(step.src.window), step.src.offset + peer * step.bytes, step.bytes, signal);
    }
    awaitSignals(call, round * world.nRanks);
  }
}

DEVICE_OUTLINED void drill(const Call& call) {
  const Step& step = call.step;
  const bool wholeBlock = step.drill == Drill::Stream || step.drill == Drill::Barrier;
  if (!wholeBlock && device::thread() != 0) return;
  for (uint64_t round = 1; round <= step.value; round++) {
    const uint64_t start = device::nanoseconds();
    if (step.drill == Drill::Barrier) barrier(call);
    if (step.drill == Drill::Stream) {
      forEachTransfer(call, [](const Transfer& t) { putBytes(t); });
      device::syncBlock();
    }
    if (device::thread() == 0) {
      drillAlone(call, round);
      call.records()[round - 1] = {start, device::nanoseconds()};
    }
    if (step.drill == Drill::Stream) device::syncBlock();
  }
}
