// A program that shows the probe all that it can see. Its arguments are the scene to play, NCCL's
// release and the path of kernel.cubin.
#include "pretend_gpu.h"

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

// Lanes 1 to 31 spin, and do all that a callback tells apart. Each has to keep to the others' path.
static void lanes() {
  launch();
  for (int turn = 0; turn < 4; turn++) {
    if (turn == 2) ++*const_cast<Word*>(launchOf(userData).table->epoch);
    inLanes(0xfffffffe, [] {
      const Word words[] = {WINDOW + 8 * lane(), SIGNALS, QUEUES + 32 + 128 * lane(), 0x99};
      touch(POLL, WINDOW, PROBE_READ);
      touch(LOAD, words[lane() % 4], PROBE_READ);
      fillSlot(words[lane() / 8], 1);
    });
  }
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
  const Word wordToAwait[] = {0, WINDOW + 24},
             streamWait[] = {0, 0, Word(wordToAwait), 0, 0, CONTEXT};
  subscriber(0, 1, 661, streamWait);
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
  const Word bytes = startCuda(arguments[3]);
  for (char* name; (name = (char*)memmem(cubin, bytes, "_Z4passILi2EE", 13));) {
    memcpy(name, "ncclDevKernel", 13);
  }
  loadModule(OF_NCCL, cubin, bytes);
  if (lastPatched == OF_NCCL) return 1;
  // With no window yet, it is not watched.
  launch();
  touch(STORE, WINDOW, PROBE_WRITE);

  makeWindowAndDevComm();
  launch(OF_NCCL);

  if (plays("kernel")) kernel();
  if (plays("lanes")) lanes();
  if (plays("host")) host();
  if (plays("flood")) flood();
  if (plays("fault")) fault();
}
