// Plays a program, the driver that calls the probe back, and a GPU that runs the probe's own
// callbacks. Its arguments are the scene to play, NCCL's release and the path of kernel.cubin.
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
constexpr Word QUEUES = 0x1000000, SIGNALS = 0x4000000;
// The instructions of kernel.cu.
constexpr Word POLL = 0x7030, LOAD = 0x7060, STORE = 0x7070;

static Word window, devComm[32];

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

static void kernel() {
  launch();
  // Two runs of adjacent words, a word that all read, a word each, and one past the window.
  inLanes(0xffff00ff, [] { touch(STORE, WINDOW + 4 * lane(), PROBE_WRITE); });
  inLanes(0xffffffff, [] { touch(LOAD, ALIAS + 8, PROBE_READ); });
  inLanes(0x00000003, [] { touch(LOAD, WINDOW + 2048 * lane(), PROBE_READ); });
  touch(LOAD, WINDOW + WINDOW_BYTES, PROBE_READ);
  ginTestsBulkLoad(userData, POLL, WINDOW + 512, 0, 0, 0x30004, 1);
  for (int twice = 0; twice < 2; twice++) touch(STORE, WINDOW, PROBE_WRITE);
  // A put with counter 1, and one without whose stores come the other way round.
  fillSlot(QUEUES + 16, 1);
  fillSlot(QUEUES + 32, 1 | 1 << 1 | 3 << 24);
  fillSlot(QUEUES + 128 + 48, 1 | 1 << 8);
  fillSlot(QUEUES + 48, 1 | 5 << 8);
  fillSlot(QUEUES + 128 + 32, 1);
  // It waits through two epochs, for a signal past the last.
  for (int poll = 0; poll < 20; poll++) {
    if (poll == 10) ++*const_cast<Word*>(launchOf(userData).table->epoch);
    touch(POLL, SIGNALS + 64, PROBE_READ);
  }
  touch(POLL, WINDOW, PROBE_ATOMIC);
  finish();
}

static void copyToHost(Word context, Word isAsync) {
  const Word data[18] = {0,  0,  0, 0, 0, 0, WINDOW + 8,          0x99,
                         16, 16, 1, 1, 0, 0, isAsync | 3ul << 32, context};
  const uint32_t enter[12] = {0}, exit[12] = {1};
  if (!isAsync) subscriber(0, 1, 278, enter);
  subscriber(0, 6, 1, data);
  if (!isAsync) subscriber(0, 1, 278, exit);
}

static void synchronize() {
  const Word enter[] = {0, 0, 0, 0, 0, CONTEXT}, exit[] = {1, 0, 0, 0, 0, CONTEXT};
  subscriber(0, 1, 126, enter);
  subscriber(0, 1, 126, exit);
}

static void host() {
  // The last kernel was NCCL's.
  synchronize();
  copyToHost(OF_NIC, 1);
  copyToHost(CONTEXT, 0);
  // The program waits for one copy at once, and for another only after a kernel.
  const Word stream[] = {CONTEXT, 0, 0};
  copyToHost(CONTEXT, 1);
  subscriber(0, 4, 1, stream);
  copyToHost(CONTEXT, 1);
  launch(OF_NCCL);
  subscriber(0, 4, 1, stream);
  const Word twoRows[] = {CONTEXT, 0, 0, WINDOW, 3, 2, 64, 4};
  subscriber(0, 7, 1, twoRows);
  ncclCommWindowDeregister(COMM, window);
  copyToHost(CONTEXT, 0);
  launch();
  touch(STORE, WINDOW, PROBE_WRITE);
  synchronize();
  ncclCommDestroy(COMM);
}

static void flood() {
  launch();
  for (Word i = 0; i < 2 * PROBE_RING_RECORDS + 5; i++)
    touch(STORE, WINDOW + i % 1021, PROBE_WRITE);
}

// A thread has taken a place in the ring, and another's fault stops it there.
static void fault() {
  launch();
  launchOf(userData).table->state->head++;
  touch(LOAD, devComm[13] + 2 * 80, PROBE_READ);
  _exit(0);
}

int main(int, char** arguments) {
  const auto plays = [&](const char* scene) { return !strcmp(arguments[1], scene); };
  release = atoi(arguments[2]);
  refusesPatches = plays("refusal");
  worksInBackground = plays("host");
  reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "InitializeInjection"))();

  static char cubin[1 << 16];
  const Word bytes = fread(cubin, 1, sizeof cubin, fopen(arguments[3], "r"));
  loadModule(MODULE, cubin, bytes);
  for (char* name; (name = (char*)memmem(cubin, bytes, "_Z4passILi2EE", 13));) {
    memcpy(name, "ncclDevKernel", 13);
  }
  loadModule(OF_NCCL, cubin, bytes);
  if (lastPatched == OF_NCCL) return 1;
  // With no window yet, it is not watched.
  launch();
  touch(STORE, WINDOW, PROBE_WRITE);

  ncclGroupStart();
  ncclCommWindowRegister(COMM, WINDOW, WINDOW_BYTES, &window, 2);
  ncclGroupEnd();
  const Word resources[5] = {0, 0, 0, 0, 1},
             requirements[9] = {0, 0, Word(resources), 0, 0, 0, 0, 0, 3};
  for (int state = ncclDevCommCreate(COMM, requirements, devComm); state; worksInBackground = 0) {
    ncclCommGetAsyncError(COMM, &state);
  }
  launch(OF_NCCL);

  if (plays("kernel")) kernel();
  if (plays("host")) host();
  if (plays("flood")) flood();
  if (plays("fault")) fault();
}
