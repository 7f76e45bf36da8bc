// Rank 0 sends a message in two puts to rank 1, through the real plugin, and calls _exit after its
// flush. It plays NCCL's proxy as well as the kernel.
//
// usage: message CUBIN weak|strong COUNT
// The second put's signal has that strength, and rank 1 waits for it to reach COUNT.
#include <fcntl.h>
#include <sys/mman.h>

#include "pretend_gpu.h"

// The places of the calls in version 14's table.
enum { INIT = 1, LISTEN = 4, CONNECT, CONTEXTS, REGISTER, PUT_SIGNAL = 14, TEST = 17 };
constexpr Word HALF = 64, INC = 1;

struct Shared {
  char handles[2][128];
  int arrivals;
};

static Shared* shared;
static void **table, *group, *contexts, *windowRegion, *signalRegion;

template <typename... Arguments>
static void call(int place, Arguments... arguments) {
  if (reinterpret_cast<int (*)(Arguments...)>(table[place])(arguments...)) exit(10 + place);
}

static void meet() {
  const int wanted = (__sync_add_and_fetch(&shared->arrivals, 1) + 1) & ~1;
  while (fresh(shared->arrivals) < wanted) usleep(1000);
}

static void registerAt(Word address, Word bytes, void** region) {
  mmap((void*)address, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0);
  call(REGISTER, group, address, bytes, 1, Word(0), region);
}

static void connect(int rank) {
  // It is gone again once both ranks have it, so the next run starts afresh.
  const int file = open("meeting", O_RDWR | O_CREAT, 0600);
  posix_fallocate(file, 0, sizeof *shared);
  shared = (Shared*)mmap(nullptr, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  table = (void**)dlsym(dlopen(getenv("NCCL_RMA_PLUGIN"), RTLD_NOW), "ncclRmaPlugin_v14");
  void *plugin, *listener, *handles[] = {shared->handles[0], shared->handles[1]};
  call(INIT, &plugin, Word(0), nullptr);
  call(LISTEN, plugin, 0, handles[rank], &listener);
  meet();
  unlink("meeting");
  call(CONNECT, plugin, handles, 2, rank, listener, &group);
  registerAt(WINDOW, WINDOW_BYTES, &windowRegion);
  call(CONTEXTS, group, nullptr, &contexts);
  registerAt(SIGNALS, 64, &signalRegion);
  makeWindowAndDevComm();
  meet();
}

// Each half has the signal of its number.
static void* put(Word half, bool isStrong) {
  for (Word at : {PROBE_IDS_AT, PROBE_OPERATION_AT}) {
    fillSlot(QUEUES + (8 + half) * PROBE_SLOT_BYTES + at, 1);
  }
  void* request;
  call(PUT_SIGNAL, contexts, 0, half * HALF, windowRegion, HALF, half * HALF, windowRegion, 1,
       8 * half, signalRegion, Word(0), INC, isStrong, &request);
  return request;
}

static void send(bool isStrong) {
  for (void* request : {put(0, false), put(1, isStrong)}) {
    for (int isDone = 0; !isDone; usleep(200)) {
      touch(POLL, CONSUMED + 4, PROBE_READ);
      call(TEST, group, request, &isDone);
    }
  }
}

static void receive(Word count) {
  // By now rank 0 is ending.
  usleep(50000);
  // The host waits for its stream.
  const Word entry[] = {0, 0, 0, 0, 0, CONTEXT};
  subscriber(0, 1, 126, entry);
  do {
    usleep(200);
    ginTestsAccess(userData, POLL, (void*)(SIGNALS + 8), 8, PROBE_READ, nullptr);
  } while (fresh(*(Word*)(SIGNALS + 8)) < count);
  touch(LOAD, WINDOW, PROBE_READ);
}

int main(int, char** arguments) {
  alarm(60);
  const int rank = atoi(getenv("RANK"));
  startCuda(arguments[1]);
  connect(rank);
  launch();
  if (rank == 0) send(!strcmp(arguments[2], "strong"));
  meet();
  if (rank == 1) receive(atoi(arguments[3]));
  finish();
  if (rank == 1) puts("received");
  fflush(stdout);
  _exit(0);
}
