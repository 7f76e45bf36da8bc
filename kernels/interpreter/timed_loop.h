// A step that is repeated and timed. A record holds when one round began and when it ended.
#pragma once
#include "families.h"

// Carries out the loop's step as another kind, after `change` has been applied to it.
template <typename Change>
DEVICE void performAs(const Call& call, Code code, Change change) {
  Step step = call.step;
  step.code = code;
  change(step);
  perform(Call{call.kernelComm, step, call.outcome, call.scratch});
  device::syncBlock();
}

DEVICE void waitFor(const Call& call, Cell cell, uint64_t least) {
  performAs(call, Code::Wait, [&](Step& step) {
    step.cell = cell;
    step.value = least;
    step.lanes = 1;
  });
}

// `round` counts from 1.
DEVICE_OUTLINED void performRound(const Call& call, uint64_t round) {
  const Step& loop = call.step;
  const auto same = [](Step&) {};
  const auto once = [](Step& step) { step.lanes = step.repeats = 1; };
  const auto flush = [&] {
    performAs(call, Code::Flush, [](Step& step) { step.form = Form::Plain, step.lanes = 1; });
  };
  const bool isAnswered = loop.cell.kind != CellKind::None;
  const ncclTeam team = call.team();
  switch (loop.drill) {
    case TimedLoop::Ping:
    case TimedLoop::Pong:
      if (loop.drill == TimedLoop::Pong) waitFor(call, loop.cell, round);
      performAs(call, loop.bytes ? Code::Put : Code::Signal, same);
      if (loop.drill == TimedLoop::Ping) waitFor(call, loop.cell, round);
      return;
    case TimedLoop::Counter:
      performAs(call, Code::Put, same);
      return waitFor(call, loop.counter, round);
    case TimedLoop::Stream:
      performAs(call, Code::Put, [](Step& step) { step.cell = {}; });
      if (isAnswered) performAs(call, Code::Signal, once);
      flush();
      if (isAnswered) waitFor(call, loop.cell, round);
      return;
    case TimedLoop::Get:
      performAs(call, Code::Get, same);
      return flush();
    case TimedLoop::Barrier:
      return performAs(call, Code::Barrier, same);
    case TimedLoop::Alltoall:
      for (int i = 1; i <= team.nRanks; i++) {
        performAs(call, Code::Put, [&](Step& step) {
          step.peer = (team.rank + i) % team.nRanks;
          step.dst.offset += team.rank * step.bytes;
          step.src.offset += step.peer * step.bytes;
        });
      }
      return waitFor(call, loop.cell, round * team.nRanks);
  }
}

DEVICE_OUTLINED void runTimedLoop(const Call& call) {
  for (uint64_t round = 1; round <= call.step.value; round++) {
    const uint64_t start = device::nanoseconds();
    performRound(call, round);
    if (device::thread() == 0) call.records()[round - 1] = {start, device::nanoseconds()};
  }
}
