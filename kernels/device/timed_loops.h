// The timed loops of `gin-tests bench`. A record holds when one round began and when it ended.
#pragma once
#include "barriers.h"
#include "transfers.h"

// `round` counts from 1.
template <typename Body>
DEVICE void timeRounds(const Call& call, Body body) {
  Record* const records = call.records();
  for (uint64_t round = 1, rounds = call.step.value; round <= rounds; round++) {
    const uint64_t start = device::nanoseconds();
    body(round);
    if (device::thread() == 0) records[round - 1] = {start, device::nanoseconds()};
  }
}

// A step's put, decoded once, so that the quickest rounds time the library and not the interpreter.
struct DecodedPut {
  ncclGin gin;
  ncclTeam team;
  int peer;
  Place dst, src;
  uint64_t bytes;

  DEVICE explicit DecodedPut(const Call& call)
      : gin(call.gin()),
        team(call.team()),
        peer(call.step.peer),
        dst(call.step.dst),
        src(call.step.src),
        bytes(call.step.bytes) {}

  template <typename... Actions>
  DEVICE void post(uint64_t shift, Actions... actions) const {
    gin.put(team, peer, windowOf(dst.window), dst.offset + shift, windowOf(src.window),
            src.offset + shift, bytes, actions...);
  }
};

DEVICE_OUTLINED void awaitSignals(const Call& call, uint64_t count) {
  call.gin().waitSignal(ncclCoopThread(), ncclGinSignal_t(call.step.cell.index), count);
}

DEVICE_OUTLINED void timeCounter(const Call& call) {
  const DecodedPut put(call);
  const ncclGinCounter_t counter = call.step.counter.index;
  timeRounds(call, [&](uint64_t round) {
    put.post(0, ncclGin_None{}, ncclGin_CounterInc{counter});
    put.gin.waitCounter(ncclCoopThread(), counter, round);
  });
}

DEVICE_OUTLINED void timeStream(const Call& call) {
  const DecodedPut put(call);
  const Step& step = call.step;
  const bool answered = step.cell.kind != CellKind::None;
  timeRounds(call, [&](uint64_t round) {
    forEachTransfer(call, [&](const Transfer& t) { put.post(t.shift); });
    device::syncBlock();
    if (device::thread() == 0) {
      if (answered)
        signalWith(Transfer{call, 0}, ncclGin_SignalInc{ncclGinSignal_t(step.cell.index)});
      put.gin.flush(ncclCoopThread());
      if (answered) awaitSignals(call, round);
    }
    device::syncBlock();
  });
}

DEVICE void roundOfOneThread(const Call& call, uint64_t round) {
  const Step& step = call.step;
  const Transfer transfer{call, 0};
  const ncclGin_SignalInc signal{ncclGinSignal_t(step.cell.index)};
  if (step.drill == TimedLoop::Get) {
    get(transfer);
    call.gin().flush(ncclCoopThread());
  } else if (step.drill == TimedLoop::Alltoall) {
    const ncclGin gin = call.gin();
    const ncclTeam world = call.team();
    for (int i = 1; i <= world.nRanks; i++) {
      const int peer = (world.rank + i) % world.nRanks;
      gin.put(world, peer, windowOf(step.dst.window), step.dst.offset + world.rank * step.bytes,
              windowOf(step.src.window), step.src.offset + peer * step.bytes, step.bytes, signal);
    }
    awaitSignals(call, round * world.nRanks);
  } else {
    if (step.drill == TimedLoop::Pong) awaitSignals(call, round);
    step.bytes ? putBytes(transfer, signal) : signalWith(transfer, signal);
    if (step.drill == TimedLoop::Ping) awaitSignals(call, round);
  }
}

DEVICE_OUTLINED void runTimedLoop(const Call& call) {
  const TimedLoop kind = call.step.drill;
  if (kind == TimedLoop::Stream) return timeStream(call);
  if (kind == TimedLoop::Barrier) return timeRounds(call, [&](uint64_t) { barrier(call); });
  if (device::thread() != 0) return;
  if (kind == TimedLoop::Counter) return timeCounter(call);
  timeRounds(call, [&](uint64_t round) { roundOfOneThread(call, round); });
}
