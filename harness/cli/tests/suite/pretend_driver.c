// As much of the CUDA driver as maps a doorbell page and exports a DMA-BUF.
#define _GNU_SOURCE
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

enum { IO_MEMORY = 4, INVALID_VALUE = 1, NOT_FOUND = 500 };

// As the real one, it refuses to take ordinary memory for a device's.
int cuMemHostRegister_v2(void* address, size_t bytes, unsigned flags) {
  return flags & IO_MEMORY ? INVALID_VALUE : 0;
}

int cuMemGetHandleForAddressRange(int* handle, uint64_t address, size_t bytes, int kind,
                                  uint64_t flags) {
  *handle = memfd_create("pretend", 0);
  return 0;
}

static int second_lookup(const char* name, void** function, int version, uint64_t flags,
                         int* outcome);

int cuGetProcAddress(const char* name, void** function, int version, uint64_t flags) {
  if (!strcmp(name, "cuMemHostRegister")) {
    *function = cuMemHostRegister_v2;
  } else if (!strcmp(name, "cuMemGetHandleForAddressRange")) {
    *function = cuMemGetHandleForAddressRange;
  } else if (!strcmp(name, "cuGetProcAddress")) {
    *function = version >= 12000 ? (void*)second_lookup : (void*)cuGetProcAddress;
  } else {
    return NOT_FOUND;
  }
  return 0;
}

// It has another address than the exported one.
static int second_lookup(const char* name, void** function, int version, uint64_t flags,
                         int* outcome) {
  *outcome = 7;
  return cuGetProcAddress(name, function, version, flags);
}

int cuGetProcAddress_v2(const char* name, void** function, int version, uint64_t flags,
                        int* outcome) {
  return second_lookup(name, function, version, flags, outcome);
}
