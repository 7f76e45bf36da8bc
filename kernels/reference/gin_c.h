// The timed waits of the C interface, which compilers of other languages call.
#pragma once
#include "gin.h"
#include "more_coops.h"

constexpr unsigned NCCL_GIN_BACKEND_MASK_ALL = ~0u;

struct ncclGin_C : ncclGin {
  DEVICE ncclGin_C(const ncclDevComm& comm, unsigned, int context) : ncclGin(comm, context) {}
};

DEVICE ncclResult_t ncclGinWaitSignalTimeout(ncclGin_C* gin, ncclCoopAny coop, ncclGinSignal_t id,
                                             uint64_t least, int bits, cuda::memory_order order,
                                             uint64_t cycles) {
  return gin->waitSignal(coop, id, least, bits, order, cycles);
}

DEVICE ncclResult_t ncclGinWaitSignalTimeoutVA(ncclGin_C* gin, ncclCoopAny coop,
                                               ncclWindow_t window, size_t offset, uint64_t least,
                                               int bits, cuda::memory_order order,
                                               uint64_t cycles) {
  return gin->waitSignal(coop, window, offset, least, bits, order, cycles);
}

DEVICE ncclResult_t ncclGinWaitCounterTimeout(ncclGin_C* gin, ncclCoopAny coop, ncclGinCounter_t id,
                                              uint64_t least, int bits, cuda::memory_order order,
                                              uint64_t cycles) {
  return gin->waitCounter(coop, id, least, bits, order, cycles);
}

DEVICE ncclResult_t ncclGinFlushTimeout(ncclGin_C* gin, ncclCoopAny coop, cuda::memory_order order,
                                        bool, ncclGinDescriptorSmem*, uint64_t cycles) {
  return gin->flush(coop, order, ncclGin_None{}, cycles);
}
