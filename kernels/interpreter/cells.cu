// Steps on this rank's signals, counters and shadows.
#include "call.h"

template <typename Group, typename... Optional>
DEVICE auto waitWith(const Call& call, Group coop, Optional... optional) {
  const Cell& cell = call.step.cell;
  const uint64_t least = call.step.value;
  if (cell.kind == CellKind::Counter)
    return call.gin().waitCounter(coop, cell.index, least, optional...);
#if HAS_VA_SIGNALS
  if (cell.kind == CellKind::VaSignal)
    return call.gin().waitSignal(coop, windowOf(cell.window), cell.index, least, optional...);
#endif
  return call.gin().waitSignal(coop, ncclGinSignal_t(cell.index), least, optional...);
}

// Gives the value straight after the wait, as the coop's last thread sees it: that shows a wait
// that returned too soon, or that held back only its first thread.
DEVICE_OUTLINED void waitCell(const Call& call) {
  const Step& step = call.step;
  call.together([&](auto coop) {
    if (step.form == Form::Timed) {
#if HAS_TIMED_WAITS
      call.giveTimed(waitWith(call, coop, int(step.bits), kAcquire, step.duration));
#else
      call.unsupported();
#endif
    } else if (step.bits == 0) {
      waitWith(call, coop);
    } else {
      waitWith(call, coop, int(step.bits), kAcquire);
    }
    if (coop.thread_rank() == coop.size() - 1) call.outcome.value = call.read(step.cell);
  });
}

// A wait made of reads, which gives up after the step's duration, or when its counter has moved.
DEVICE void pollCell(const Call& call) {
  const uint64_t end = device::nanoseconds() + call.step.duration;
  device::Backoff backoff;
  while (call.read(call.step.cell) < call.step.value && device::nanoseconds() < end) {
    if (call.step.counter.kind != CellKind::None && call.read(call.step.counter) != 0) return;
    backoff.pause();
  }
}

DEVICE_OUTLINED void resetCell(const ncclGin& gin, const Cell& cell) {
  if (cell.kind == CellKind::Counter) return gin.resetCounter(cell.index);
#if HAS_VA_SIGNALS
  if (cell.kind == CellKind::VaSignal) return gin.resetSignal(windowOf(cell.window), cell.index);
#endif
  gin.resetSignal(ncclGinSignal_t(cell.index));
}

// Counts the cells that are not 0 among `value` of them. The detail is the complement of the
// first one's index.
DEVICE_OUTLINED void auditCells(const Call& call) {
  for (uint64_t i = device::thread(); i < call.step.value; i += device::threads()) {
    Cell cell = call.step.cell;
    cell.index += i * call.step.stride;
    if (call.read(cell) == 0) continue;
    device::add(&call.outcome.value, 1);
    device::storeMax(&call.outcome.detail, ~cell.index);
  }
}

// The devComm's own counts include the cells of its barriers.
DEVICE_OUTLINED void resetAllCells(const Call& call) {
  const ncclDevComm& comm = call.kernelComm.comm;
  for (int id = device::thread(); id < comm.ginSignalCount; id += device::threads()) {
    resetCell(call.gin(), {CellKind::Signal, 0, uint64_t(id)});
  }
  for (int id = device::thread(); id < comm.ginCounterCount; id += device::threads()) {
    resetCell(call.gin(), {CellKind::Counter, 0, uint64_t(id)});
  }
}

DEVICE uint64_t* shadowOf(const Call& call) {
  return call.gin().getSignalShadowPtr(call.step.cell.index);
}

DEVICE_OUTLINED void meetShadow(const Call& call) {
  const Step& step = call.step;
  call.together([&](auto coop) {
    if (step.bits == 0) {
      call.gin().waitSignalMeetShadow(coop, step.cell.index);
    } else {
      call.gin().waitSignalMeetShadow(coop, step.cell.index, step.bits, kAcquire);
    }
    if (coop.thread_rank() == coop.size() - 1) call.outcome.value = call.read(step.cell);
  });
}

// Gives the last thread's results, which the library has to broadcast.
template <typename Uint, typename Group, typename... Optional>
DEVICE void followShadowAs(const Call& call, Group coop, Optional... optional) {
  Uint before, delta;
  call.gin().waitSignalFollowShadow(coop, call.step.cell.index, Uint(call.step.value), &before,
                                    &delta, optional...);
  if (coop.thread_rank() != coop.size() - 1) return;
  call.outcome.value = before;
  call.outcome.detail = delta;
}

DEVICE_OUTLINED void followShadow(const Call& call) {
  call.together([&](auto coop) {
    if (call.step.bits == 0) return followShadowAs<uint64_t>(call, coop);
    followShadowAs<uint32_t>(call, coop, int(call.step.bits), kAcquire);
  });
}

HANDLER(cells) {
  const Step& step = call.step;
  // clang-format off
  switch (step.code) {
    case Code::Wait: return waitCell(call);
    case Code::Audit: return auditCells(call);
    case Code::ResetAll: return resetAllCells(call);
    case Code::MeetShadow: return meetShadow(call);
    case Code::FollowShadow: return followShadow(call);
    default: if (device::thread() >= step.lanes) return;
  }
  switch (step.code) {
    case Code::Poll: return pollCell(call);
    case Code::Read: return call.give(call.read(step.cell));
    case Code::Reset: return resetCell(call.gin(), step.cell);
    case Code::RaiseShadow: return call.gin().increaseSignalShadow(step.cell.index, step.value);
    case Code::WriteShadow: return void(*shadowOf(call) = step.value);
    default: return call.give(*shadowOf(call));
  }
  // clang-format on
}
