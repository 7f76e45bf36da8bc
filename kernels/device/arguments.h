// The arguments that a case's own kernel can take in any API.
//
// Each type of argument has a namesake in gin_api::kernel. The host hands each argument over as a
// step, and so checks it, judges it and explains a hang in it as it does for a script.
#pragma once

#include "notes.h"

// Where one argument is.
struct Slot {
  const Launch& launch;
  uint32_t index;

  DEVICE const Step& step() const { return launch.steps[index]; }
  DEVICE Outcome& outcome() const { return launch.outcomes[index]; }
  DEVICE Note& note() const { return launch.notes[device::block()]; }
};

// Something that a thread may hang in. Call `note` before the call, so that the report of a hang
// names it and its line.
struct Noted {
  Slot slot;

  DEVICE void note(uint32_t line = __builtin_LINE()) const {
    noteStep(slot.note(), slot.index, slot.step(), line);
  }
};

// A rank of the world.
struct Peer : Noted {
  int rank;

  DEVICE explicit Peer(Slot slot) : Noted{slot}, rank(slot.step().peer) {}
  DEVICE operator int() const { return rank; }
};

// The completion of the context's requests.
struct Completion : Noted {
  DEVICE explicit Completion(Slot slot) : Noted{slot} {}
};

// A number that one thread gives, and that the host compares with the right one.
struct Answer {
  Outcome& outcome;

  DEVICE explicit Answer(Slot slot) : outcome(slot.outcome()) {}
  DEVICE void give(uint64_t value) const { outcome.value = value; }
};

template <typename T>
DEVICE T argument(Slot slot) {
  if constexpr (__is_class(T)) {
    return T(slot);
  } else {
    return T(slot.step().value);
  }
}

// Runs `body` if this block has arguments. It gets the index of the first.
template <typename Body>
DEVICE void runBlock(const Launch& launch, Body body) {
  const uint32_t block = device::block(), first = launch.starts[block];
  if (first < launch.starts[block + 1]) {
    if (device::thread() == 0) noteStep(launch.notes[block], first, Step{Code::Argument});
    device::syncBlock();
    body(first);
    device::syncBlock();
  }
  if (device::thread() == 0) noteFinished(launch);
}
