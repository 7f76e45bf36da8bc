// Keeps each block's note current, so that a hang can be explained from outside.
#pragma once
#include "../abi/script.h"
#include "portable.h"

// `line` is that of a case's own kernel, or 0.
DEVICE void noteStep(Note& note, uint32_t index, const Step& step, uint32_t line = 0) {
  device::storeRelaxed(&note.step, index);
  device::storeRelaxed(&note.line, line);
  device::storeRelaxed(&note.code, uint64_t(step.code));
  device::storeRelaxed(&note.context, step.context);
  device::storeRelaxed(&note.peer, int64_t(step.peer));
  device::storeRelaxed(&note.cellKind, uint64_t(step.cell.kind));
  device::storeRelaxed(&note.cellIndex, step.cell.index);
  device::storeRelaxed(&note.wanted, step.value);
  device::storeRelaxed(&note.seen, 0);
  device::storeRelaxed(&note.progress, uint64_t(Progress::Running));
}

// Called by one thread of each block, after the others have finished.
DEVICE void noteFinished(const Launch& launch) {
  device::storeRelaxed(&launch.notes[device::block()].progress, uint64_t(Progress::Finished));
  device::add(launch.finishedBlocks, 1);
}

// A block that waits is inside the library, so another one reads the cell for it. `read` gets the
// step that waits, and the index of its cell.
template <typename Read>
DEVICE void watchWith(const Launch& launch, Read read) {
  constexpr uint64_t kPeriodNs = 20000000;
  uint64_t next = device::nanoseconds() + kPeriodNs;
  for (device::Backoff backoff; device::loadRelaxed(launch.finishedBlocks) < launch.blocks;
       backoff.pause()) {
    if (device::nanoseconds() < next) continue;
    next = device::nanoseconds() + kPeriodNs;
    for (uint32_t block = 0; block < launch.blocks; block++) {
      Note& note = launch.notes[block];
      if (device::loadAcquire(&note.progress) != uint64_t(Progress::Running)) continue;
      const Step& step = launch.steps[device::loadAcquire(&note.step)];
      if (step.code != Code::Wait && step.code != Code::MeetShadow &&
          step.code != Code::FollowShadow)
        continue;
      device::storeRelaxed(&note.seen, read(step, device::loadAcquire(&note.cellIndex)));
    }
  }
}
