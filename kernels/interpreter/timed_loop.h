// A step that is repeated and timed. A record holds when one round began and when it ended.
#pragma once
#include "handlers.h"

// What a round is made of.
enum class Phase { Send, Announce, Flush, Await, Done };

DEVICE Phase phaseOf(const Step& loop, int index, int ranks) {
  const bool isAnswered = loop.cell.kind != CellKind::None;
  const auto pick = [&](Phase first, Phase second = Phase::Done, Phase third = Phase::Done,
                        Phase fourth = Phase::Done) {
    return index == 0   ? first
           : index == 1 ? second
           : index == 2 ? third
           : index == 3 ? fourth
                        : Phase::Done;
  };
  // clang-format off
  switch (loop.loopKind) {
    case TimedLoop::Ping: case TimedLoop::Counter: return pick(Phase::Send, Phase::Await);
    case TimedLoop::Pong: return pick(Phase::Await, Phase::Send);
    case TimedLoop::Get: return pick(Phase::Send, Phase::Flush);
    case TimedLoop::Barrier: return pick(Phase::Send);
    case TimedLoop::Alltoall: return index < ranks ? Phase::Send : index == ranks ? Phase::Await : Phase::Done;
    default: return isAnswered ? pick(Phase::Send, Phase::Announce, Phase::Flush, Phase::Await) : pick(Phase::Send, Phase::Flush);
  }
  // clang-format on
}

// The ordinary step for one phase of a round. `round` counts from 1.
DEVICE Step stepOf(Step step, Phase phase, uint64_t round, int index, ncclTeam team) {
  const TimedLoop kind = step.loopKind;
  if (phase != Phase::Send) {
    step.form = Form::Plain;
    step.lanes = step.repeats = 1;
    step.code = phase == Phase::Announce ? Code::Signal
                : phase == Phase::Flush  ? Code::Flush
                                         : Code::Wait;
    step.value = kind == TimedLoop::Alltoall ? round * team.nRanks : round;
    if (kind == TimedLoop::Counter) step.cell = step.counter;
    return step;
  }
  const bool isSignalAlone =
      step.bytes == 0 && (kind == TimedLoop::Ping || kind == TimedLoop::Pong);
  step.code = isSignalAlone ? Code::Signal : Code::Put;
  if (kind == TimedLoop::Get) step.code = Code::Get;
  if (kind == TimedLoop::Barrier) step.code = Code::Barrier;
  if (kind == TimedLoop::Stream) step.cell = {};
  if (kind == TimedLoop::Alltoall) {
    step.peer = (team.rank + 1 + index) % team.nRanks;
    step.dst.offset += team.rank * step.bytes;
    step.src.offset += step.peer * step.bytes;
  }
  return step;
}

// Carries out any step. It calls `perform` in one place only, because some versions of hipcc inline
// every call.
DEVICE void performOrLoop(const Call& call) {
  const Step& given = call.step;
  const bool loops = given.code == Code::TimedLoop;
  for (uint64_t round = 1; round <= (loops ? given.value : 1); round++) {
    const uint64_t start = loops ? device::nanoseconds() : 0;
    for (int index = 0; loops || index == 0; index++) {
      const Phase phase = loops ? phaseOf(given, index, call.team().nRanks) : Phase::Send;
      if (phase == Phase::Done) break;
      const Step step = loops ? stepOf(given, phase, round, index, call.team()) : given;
      perform(Call{call.kernelComm, step, call.outcome, call.scratch});
      device::syncBlock();
    }
    if (loops && device::thread() == 0) call.records()[round - 1] = {start, device::nanoseconds()};
  }
}
