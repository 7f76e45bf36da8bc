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
  device::storeRelaxed(&note.duration, step.duration);
  // A count would have to be read back from the host's memory.
  device::storeRelaxed(&note.moves, device::nanoseconds());
  device::storeRelaxed(&note.progress, uint64_t(Progress::Running));
}

// Called by one thread of each block, after the others have finished.
DEVICE void noteFinished(const Launch& launch) {
  device::storeRelaxed(&launch.notes[device::block()].progress, uint64_t(Progress::Finished));
  device::add(launch.finishedBlocks, 1);
}

// How long this thread has run, without the turns that other processes have had on the GPU. A GPU
// runs all blocks of a kernel or none, so that holds for the others too. The CPU does not.
struct RunTime {
  // A loop that takes longer between two ticks has been off the GPU.
  static constexpr uint64_t kLongestTickNs = 50000;
  uint64_t now = device::nanoseconds(), total = 0;

  DEVICE void tick() {
    const uint64_t before = now;
    now = device::nanoseconds();
#if defined(__CUDACC__) || defined(__HIP__)
    total += now - before < kLongestTickNs ? now - before : kLongestTickNs;
#else
    (void)before;
#endif
  }
};

// A block that waits is inside the library, so another one reads the cell for it. `read` gets the
// step that waits, and the index of its cell.
template <typename Read>
DEVICE void watchWith(const Launch& launch, Read read) {
  constexpr uint64_t kPeriodNs = 20000000;
  RunTime time;
  uint64_t next = time.now + kPeriodNs;
  for (device::Backoff backoff; device::loadRelaxed(launch.finishedBlocks) < launch.blocks;
       backoff.pause()) {
    time.tick();
    if (time.now < next) continue;
    next = time.now + kPeriodNs;
    for (uint32_t block = 0; block < launch.blocks; block++) {
      Note& note = launch.notes[block];
      if (device::loadAcquire(&note.progress) != uint64_t(Progress::Running)) continue;
      device::storeRelaxed(&note.runTime, time.total);
      const Step& step = launch.steps[device::loadAcquire(&note.step)];
      if (step.code != Code::Wait && step.code != Code::MeetShadow &&
          step.code != Code::FollowShadow)
        continue;
      device::storeRelaxed(&note.seen, read(step, device::loadAcquire(&note.cellIndex)));
    }
  }
}
