// Starting a kernel on the CPU.
#pragma once
#include "../abi/script.h"
#include "threads.h"

template <typename Comm>
void launchOnCpu(void (*kernel)(Comm, Launch), const Comm& kernelComm, const Launch& launch,
                 uint32_t threads) {
  auto body = [&] {
    if (device::block() < launch.blocks) {
      Note& note = launch.notes[device::block()];
      device::countTurns(&note.moves, &note.idleTurns);
    }
    kernel(kernelComm, launch);
  };
  auto call = [](void* closure) { (*static_cast<decltype(body)*>(closure))(); };
  device::runGrid(launch.blocks + 1, threads, call, &body);
}
