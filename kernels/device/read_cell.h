// Reading the signal or counter that a step names.
#pragma once
#include "../abi/script.h"
#include "notes.h"
#include "portable.h"
#include "releases.h"

constexpr cuda::memory_order kAcquire = cuda::memory_order_acquire;

DEVICE ncclWindow_t windowOf(uint64_t handle) { return reinterpret_cast<ncclWindow_t>(handle); }

// `optional` is the width and the memory order, or nothing.
template <typename... Optional>
DEVICE uint64_t readWith(const ncclGin& gin, const Cell& cell, Optional... optional) {
  if (cell.kind == CellKind::Counter) return gin.readCounter(cell.index, optional...);
#if HAS_VA_SIGNALS
  if (cell.kind == CellKind::VaSignal)
    return gin.readSignal(windowOf(cell.window), cell.index, optional...);
#endif
  return gin.readSignal(ncclGinSignal_t(cell.index), optional...);
}

// With 0 `bits`, the optional arguments are left out.
DEVICE_OUTLINED uint64_t readCell(const ncclGin& gin, const Cell& cell, uint32_t bits) {
  return bits == 0 ? readWith(gin, cell) : readWith(gin, cell, int(bits), kAcquire);
}

// What the last block of a GIN kernel does.
DEVICE_OUTLINED void watch(const ncclDevComm& comm, const Launch& launch) {
  watchWith(launch, [&](const Step& step, uint64_t) {
    return readCell(ncclGin(comm, step.context), step.cell, step.bits);
  });
}
