// What the stress programs share.
#pragma once
#include <cstdio>
#include <cstdlib>

#include "../device/portable.h"

#define REQUIRE(condition)                                                     \
  do {                                                                         \
    if (!(condition)) {                                                        \
      std::fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition); \
      std::_Exit(1);                                                           \
    }                                                                          \
  } while (false)

constexpr uint32_t kBlocks = 3, kThreads = 64;

// Runs `body` with the index of each thread of the grid.
template <typename Body>
void onEveryThread(Body body) {
  auto call = [](void* closure) {
    (*static_cast<Body*>(closure))(device::block() * kThreads + device::thread());
  };
  device::runGrid(kBlocks, kThreads, call, &body);
}
