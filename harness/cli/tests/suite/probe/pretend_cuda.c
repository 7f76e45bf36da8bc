// As much of the CUDA driver, its Sanitizer API and NCCL as the probe uses. GPU memory is the
// host's.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t Word;
enum { CONTEXT = 0xc0, CODE = 0x7000, ALLOCATION = 1 << 21, IN_PROGRESS = 7, NOT_SUPPORTED = 14 };

// For the program to set and to see.
void (*subscriber)(Word, uint32_t domain, uint32_t id, const void* data);
Word userData, lastPatched;
int refusesPatches, worksInBackground;
uint32_t release = 23207;

// With -fsanitize-coverage=trace-pc, the program calls this in each of its basic blocks.
__thread Word pathTaken;
void __sanitizer_cov_trace_pc(void) {
  pathTaken = pathTaken * 1000003 + (Word)__builtin_return_address(0);
}

static int give(Word* to, Word value) {
  *to = value;
  return 0;
}

static Word allocate(size_t bytes) { return (Word)calloc(1, bytes); }

static int copy(void* to, const void* from, size_t bytes) {
  memcpy(to, from, bytes);
  return 0;
}

#define SUCCEEDS(name) \
  int name() { return 0; }
SUCCEEDS(cuCtxPushCurrent_v2)
SUCCEEDS(cuCtxPopCurrent_v2)
SUCCEEDS(cuThreadExchangeStreamCaptureMode)
SUCCEEDS(cuStreamCreate)
SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuMemsetD8Async)
SUCCEEDS(cuMemHostRegister_v2)
SUCCEEDS(sanitizerEnableCallback)
SUCCEEDS(sanitizerEnableDomain)
SUCCEEDS(sanitizerAddPatches)
SUCCEEDS(sanitizerPatchInstructions)
SUCCEEDS(ncclGroupStart)
SUCCEEDS(ncclCommWindowDeregister)

int ncclGetVersion(int* version) { return copy(version, &release, sizeof release); }
int cuCtxGetCurrent(Word* context) { return give(context, CONTEXT); }
int cuMemAlloc_v2(Word* address, size_t bytes) { return give(address, allocate(bytes)); }
int cuMemHostGetDevicePointer_v2(Word* address, Word onHost) { return give(address, onHost); }
int cuMemcpyDtoHAsync_v2(void* to, void* from, size_t bytes) { return copy(to, from, bytes); }
int cuMemcpyHtoDAsync_v2(void* to, void* from, size_t bytes) { return copy(to, from, bytes); }

int cuMemGetAddressRange_v2(Word* start, Word* bytes, Word address) {
  return give(start, address & -ALLOCATION) | give(bytes, ALLOCATION);
}

int sanitizerSubscribe(Word* handle, void* callback) {
  subscriber = callback;
  return give(handle, 1);
}

int sanitizerPatchModule(Word module) {
  return refusesPatches ? NOT_SUPPORTED : give(&lastPatched, module);
}

int sanitizerSetCallbackData(Word function, Word data) { return give(&userData, data); }

int sanitizerGetFunctionPcAndSize(Word module, const char* name, Word* pc, Word* bytes) {
  return give(pc, CODE) | give(bytes, 0x100);
}

int sanitizerGetResultString(int result, Word* text) { return give(text, (Word) "not supported"); }

// A window's handle comes at the end of the group. It is mapped again as rank 1 of a node.
static Word *pendingWindow, window[] = {0, 0x500000000, 1, 2};

int ncclCommWindowRegister(Word comm, Word address, size_t bytes, Word* handle, int flags) {
  pendingWindow = handle;
  return give(handle, 0);
}

int ncclGroupEnd(void) { return give(pendingWindow, (Word)window); }

static uint32_t* pendingDevComm;

// Two contexts, each with 4 signals, 2 counters, and 2 queues of 8 slots. Their arrays are never
// read.
static int makeDevComm(uint32_t* devComm) {
  const int isOld = release < 23100, contextWords = release < 23005 ? 6 : release < 23200 ? 9 : 10;
  Word* table = aligned_alloc(ALLOCATION, ALLOCATION);
  for (int i = 0; i < 2; i++) {
    const Word context[] = {2 | 8ul << 32,       0x1000000 + i * 0x1000, 0,
                            0x2000000 + i * 512, 0x3000000 + i * 16,     0x4000000 + i * 32,
                            0x5000000 + i * 32};
    copy(table + i * contextWords, context, sizeof context);
  }
  devComm[0] = 0xcafebeef;
  devComm[1] = release;
  uint32_t* gin = devComm + (isOld ? 36 : 24);
  gin[0] = 1 | 2 << (isOld ? 8 : 16);
  gin[10] = 4;
  gin[11] = 2;
  gin[14] = 2;
  return copy(gin + 2, &table, sizeof table);
}

int ncclDevCommCreate(Word comm, const void* requirements, uint32_t* devComm) {
  pendingDevComm = devComm;
  return worksInBackground ? IN_PROGRESS : makeDevComm(devComm);
}

int ncclCommGetAsyncError(Word comm, int* state) {
  *state = worksInBackground ? IN_PROGRESS : makeDevComm(pendingDevComm);
  return 0;
}

int ncclCommDestroy(Word comm) { return ncclCommWindowDeregister(comm, 0); }
