// Keeps each block's note current, so that a hang can be explained from outside.
#pragma once
#include "cells.h"

DEVICE void noteStep(Note& note, uint32_t index, const Step& step) {
  device::poke(&note.step, index);
  device::poke(&note.code, uint64_t(step.code));
  device::poke(&note.context, step.context);
  device::poke(&note.peer, int64_t(step.peer));
  device::poke(&note.cellKind, uint64_t(step.cell.kind));
  device::poke(&note.cellIndex, step.cell.index);
  device::poke(&note.wanted, step.value);
  device::poke(&note.seen, 0);
  device::poke(&note.progress, uint64_t(Progress::Running));
}

// A block that waits is inside the library, so another one reads the cell for it.
DEVICE_OUTLINED void watch(const Session& session, const Launch& launch, Scratch& scratch) {
  constexpr uint64_t kPeriodNs = 20000000;
  uint64_t next = device::nanoseconds() + kPeriodNs;
  for (device::Backoff backoff; device::peek(launch.finishedBlocks) < launch.blocks;
       backoff.pause()) {
    if (device::nanoseconds() < next) continue;
    next = device::nanoseconds() + kPeriodNs;
    for (uint32_t block = 0; block < launch.blocks; block++) {
      Note& note = launch.notes[block];
      if (device::peek(&note.progress) != uint64_t(Progress::Running)) continue;
      const Step& step = launch.steps[device::peek(&note.step)];
      if (step.code != Code::Wait && step.code != Code::MeetShadow &&
          step.code != Code::FollowShadow)
        continue;
      Outcome unused;
      device::poke(&note.seen, readCell(Call{session, step, unused, scratch}, step.cell));
    }
  }
}
