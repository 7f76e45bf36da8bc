// Plays the driver that calls the probe back, and a GPU that runs the probe's own callbacks.
#pragma once

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <initializer_list>

#include "pretend_warp.h"
// It needs the above.
#include "probe/callbacks.cu"

using Word = uint64_t;

extern "C" {
extern void (*subscriber)(Word, uint32_t domain, uint32_t id, const void* data);
extern void* userData;
extern Word lastPatched;
extern int refusesPatches, worksInBackground;
extern uint32_t release;
int ncclGroupStart();
int ncclGroupEnd();
int ncclCommWindowRegister(Word comm, Word address, Word bytes, Word* handle, int flags);
int ncclCommWindowDeregister(Word comm, Word handle);
int ncclDevCommCreate(Word comm, const void* requirements, void* devComm);
int ncclCommGetAsyncError(Word comm, int* state);
int ncclCommDestroy(Word comm);
}

constexpr Word CONTEXT = 0xc0, OF_NIC = 0xc1, COMM = 1, MODULE = 2, OF_NCCL = 3;
constexpr Word WINDOW = 0x100000, ALIAS = 0x700000000, WINDOW_BYTES = 4096;
constexpr Word QUEUES = 0x1000000, CONSUMED = 0x2000000, SIGNALS = 0x4000000;
// The instructions of kernel.cu.
constexpr Word POLL = 0x7030, LOAD = 0x7060, STORE = 0x7070;

static Word window, devComm[32];
static char cubin[1 << 16];

static void loadModule(Word module, const void* cubin, Word bytes) {
  const Word data[] = {CONTEXT, module, bytes, Word(cubin)};
  subscriber(0, 3, 9, data);
}

static void launch(Word module = MODULE) {
  userData = nullptr;
  const Word data[] = {CONTEXT, 0, 0, module, 1, Word("_Z4passILi2EEvPi")};
  subscriber(0, 5, 1, data);
  ginTestsBlockEnter(userData, 0);
}

static void finish() {
  for (uint32_t lanes : {0xffff0000u, 0x7fffu, 0x8000u}) {
    inLanes(lanes, [] { ginTestsBlockExit(userData, 0); });
  }
}

static void touch(Word pc, Word address, uint32_t flags) {
  ginTestsAccess(userData, pc, (void*)address, 4, flags, nullptr);
}

static void fillSlot(Word address, Word word) {
  const Word stored[] = {1, word};
  ginTestsAccess(userData, STORE, (void*)address, 16, PROBE_WRITE, stored);
}

// Gives the bytes of the kernel's module, which it has loaded.
static Word startCuda(const char* cubinPath) {
  reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "InitializeInjection"))();
  const Word bytes = fread(cubin, 1, sizeof cubin, fopen(cubinPath, "r"));
  loadModule(MODULE, cubin, bytes);
  return bytes;
}

static void makeWindowAndDevComm() {
  ncclGroupStart();
  ncclCommWindowRegister(COMM, WINDOW, WINDOW_BYTES, &window, 2);
  ncclGroupEnd();
  const Word resources[5] = {0, 0, 0, 0, 1},
             requirements[9] = {0, 0, Word(resources), 0, 0, 0, 0, 0, 3};
  for (int state = ncclDevCommCreate(COMM, requirements, devComm); state; worksInBackground = 0) {
    ncclCommGetAsyncError(COMM, &state);
  }
}
