// The one kernel. Each block runs its own list of steps, each a call of the device API or a check.
#include "allocations.h"
#include "barriers.h"
#include "bytes.h"
#include "cells.h"
#include "guards.h"
#include "notes.h"
#include "queries.h"
#include "requests.h"
#include "timed_loops.h"
#include "transfers.h"

DEVICE void delay(uint64_t nanoseconds) {
  const uint64_t end = device::nanoseconds() + nanoseconds;
  for (device::Backoff backoff; device::nanoseconds() < end;) backoff.pause();
}

DEVICE void performAlone(const Call& call) {
  const Step& step = call.step;
  // clang-format off
  switch (step.code) {
    case Code::Poll: return pollCell(call);
    case Code::Read: return call.give(readCell(call, step.cell));
    case Code::Reset: return resetCell(call.gin(), step.cell);
    case Code::RaiseShadow: return call.gin().increaseSignalShadow(step.cell.index, step.value);
    case Code::WriteShadow: return void(*shadowOf(call) = step.value);
    case Code::ReadShadow: return call.give(*shadowOf(call));
    case Code::Delay: return delay(step.duration);
    case Code::Query: return call.give(answer(call));
    case Code::Order: case Code::Quiet: case Code::MakeVisible: case Code::Exit: return control(call);
    case Code::CountSmall: case Code::CountLarge: case Code::Trim: return call.give(surveyHeap(call));
    default: return call.unsupported();
  }
  // clang-format on
}

DEVICE void perform(const Call& call) {
  // clang-format off
  switch (call.step.code) {
    case Code::Put: return forEachTransfer(call, [](const Transfer& t) { put(t); });
    case Code::PutValue: return forEachTransfer(call, [](const Transfer& t) { putValue(t); });
    case Code::Signal: return forEachTransfer(call, [](const Transfer& t) { sendSignal(t); });
    case Code::Get: return forEachTransfer(call, [](const Transfer& t) { get(t); });
    case Code::Flush: return flush(call);
    case Code::FlushAsync: return flushAsync(call);
    case Code::WaitRequest: return waitRequest(call);
    case Code::Wait: return waitCell(call);
    case Code::Audit: return auditCells(call);
    case Code::ResetAll: return resetAllCells(call);
    case Code::MeetShadow: return meetShadow(call);
    case Code::FollowShadow: return followShadow(call);
    case Code::Barrier: return barrier(call);
    case Code::Fill: return fill(call);
    case Code::Verify: return verify(call);
    case Code::Store: return store(call);
    case Code::Atomic: case Code::GetScalar: return request(call);
    case Code::Allocate: return allocateBlocks(call);
    case Code::Free: return freeBlocks(call);
    case Code::TimedLoop: return runTimedLoop(call);
    default: if (device::thread() < call.step.lanes) performAlone(call);
  }
  // clang-format on
}

KERNEL gin_run_script(KERNEL_CONSTANT KernelComm kernelComm, KERNEL_CONSTANT Launch launch) {
  BLOCK_SHARED Scratch scratch;
  const uint32_t block = device::block();
  const bool first = device::thread() == 0;
  if (block == launch.blocks) {
    if (first) watch(kernelComm, launch, scratch);
    return;
  }
  uint32_t loans = 0;
  if (first) layGuards(scratch, loans);
  device::syncBlock();
  for (uint32_t index = launch.starts[block]; index < launch.starts[block + 1]; index++) {
    const Step step = launch.steps[index];
    if (first) noteStep(launch.notes[block], index, step);
    perform(Call{kernelComm, step, launch.outcomes[index], scratch});
    device::syncBlock();
    if (step.form == Form::AllArguments) {
      if (first) {
        launch.outcomes[index].guardBroken = guardsAreBroken(scratch, loans);
        layGuards(scratch, ++loans);
      }
      device::syncBlock();
    }
  }
  if (first) {
    device::storeRelaxed(&launch.notes[block].progress, uint64_t(Progress::Finished));
    device::add(launch.finishedBlocks, 1);
  }
}
