#include <mpi.h>
#include <nccl.h>
#include <nccl_device.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call)                                                                 \
  if (const int code = (call)) {                                                    \
    std::printf("rank %d, line %d: %s returned %d\n", rank, __LINE__, #call, code); \
    std::exit(1);                                                                   \
  }

// `next` and `prev` are this rank's neighbours in a ring.
int rank, next, prev, ranks, failures;
ncclComm_t comm;

// Bytes that any rank can recompute.
struct Bytes {
  uint64_t key, origin;
  bool isPattern;

  __host__ __device__ uint8_t operator[](size_t index) const {
    if (!isPattern) return key >> (origin + index) % 8 * 8;
    uint64_t mixed = (key + origin + index) * 0x9E3779B97F4A7C15;
    mixed = (mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9;
    return mixed >> 56;
  }
};

// What `rank` writes to one of its allocations in `round`, from byte `origin` on.
__host__ __device__ inline Bytes pattern(int rank, int allocation, int round, size_t origin) {
  return {uint64_t(rank) << 57 ^ uint64_t(allocation) << 46 ^ uint64_t(round) << 34, origin, true};
}

//? number(
__host__ __device__ inline Bytes number(uint64_t bits) { return {bits, 0, false}; }

// What the kernels tell the host.
struct Report {
  unsigned failures;
  int waitingAfterLine;
};
volatile Report* report;
__device__ volatile Report* deviceReport;
__device__ int deviceRank;

__device__ inline void expectEqual(const char* what, uint64_t seen, uint64_t expected,
                                   int line = __builtin_LINE()) {
  if (seen == expected) return;
  deviceReport->failures = 1;
  printf("rank %d, line %d: %s is %llu, expected %llu\n", deviceRank, line, what,
         (unsigned long long)seen, (unsigned long long)expected);
}

//? waiting(
__device__ inline void waiting(int line = __builtin_LINE()) {
  deviceReport->waitingAfterLine = line;
}

//? expectReached(
// A cell has reached a value when it is less than half the range of `bits` past it.
__device__ inline void expectReached(const char* what, uint64_t seen, uint64_t least, int bits,
                                     int line = __builtin_LINE()) {
  if ((seen - least) >> (bits - 1) & 1) expectEqual(what, seen, least, line);
}

//? nanoseconds(
__device__ inline uint64_t nanoseconds() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

//? fill(
template <typename Coop>
__device__ void fill(Coop coop, ncclWindow_t window, size_t offset, size_t bytes, Bytes data) {
  auto* const to = static_cast<uint8_t*>(ncclGetLocalPointer(window, offset));
  for (size_t i = coop.thread_rank(); i < bytes; i += coop.size()) to[i] = data[i];
}

//? store(
__device__ inline void store(void* to, const void* from, size_t bytes) {
  for (size_t i = threadIdx.x; i < bytes; i += blockDim.x) {
    static_cast<uint8_t*>(to)[i] = static_cast<const uint8_t*>(from)[i];
  }
}

//? expectBytes(
// The end is the likeliest part to be late, so it comes first. The first wrong byte is shown.
__device__ unsigned bytesShown;
template <typename Coop>
__device__ void expectBytes(Coop coop, ncclWindow_t window, size_t offset, size_t bytes, Bytes data,
                            int line = __builtin_LINE()) {
  const auto* const from = static_cast<uint8_t*>(ncclGetLocalPointer(window, offset));
  for (int64_t i = int64_t(bytes) - 1 - coop.thread_rank(); i >= 0; i -= coop.size()) {
    const uint8_t seen = from[i];
    if (seen == data[i]) continue;
    deviceReport->failures = 1;
    if (atomicAdd(&bytesShown, 1) > 0) return;
    printf("rank %d, line %d: byte %llu of the window is %#04x, expected %#04x\n", deviceRank, line,
           (unsigned long long)(offset + i), seen, data[i]);
  }
}

//? lent.
// A descriptor to lend to the library, between words that must stay 0.
struct Lent {
  uint64_t before[32];
  ncclGinDescriptorSmem descriptor;
  uint64_t after[32];
  __device__ void clear() {
    for (int i = 0; i < 32; i++) before[i] = after[i] = 0;
  }
  __device__ uint64_t stray() const {
    uint64_t bits = 0;
    for (int i = 0; i < 32; i++) bits |= before[i] | after[i];
    return bits;
  }
};
__shared__ Lent lent;

//? requests[
__shared__ ncclGinRequest_t requests[16];

//? timedOut
// Any thread of a coop may be the one that learns of the timeout.
__shared__ int timedOut;
__device__ inline void noteResult(ncclResult_t result) {
  if (result != ncclSuccess) timedOut = result == ncclTimeout ? 1 : 2;
}

//? kNoFence
#if NCCL_VERSION_CODE >= 23005
constexpr ncclGinFenceLevel kNoFence = ncclGinFenceLevel::None;
#else
constexpr ncclGinFenceLevel kNoFence = ncclGinFenceLevel::Relaxed;
#endif

// Waits for the kernel, but not for ever.
void finish(const char* kernel) {
  for (int waited = 0; cudaStreamQuery(0) == cudaErrorNotReady; waited++) {
    if (waited == 10000) {
      std::printf("rank %d: %s hangs after line %d; expected it to return\n", rank, kernel,
                  report->waitingAfterLine);
      std::fflush(stdout);
      _exit(1);
    }
    usleep(1000);
  }
  CHECK(cudaDeviceSynchronize());
  failures += report->failures;
}

//? write(
void write(char* memory, size_t offset, size_t bytes, Bytes data, bool complement = false) {
  std::vector<uint8_t> all(bytes);
  for (size_t i = 0; i < bytes; i++) all[i] = complement ? ~data[i] : data[i];
  CHECK(cudaMemcpy(memory + offset, all.data(), bytes, cudaMemcpyHostToDevice));
  CHECK(cudaDeviceSynchronize());
}

//? expectMemory(
// Data that nothing announces gets `patienceMs` to come.
void expectMemory(char* memory, size_t offset, size_t bytes, Bytes data, int patienceMs = 0,
                  int line = __builtin_LINE()) {
  std::vector<uint8_t> seen(bytes);
  size_t i = 0;
  for (int waited = 0; i < bytes && waited <= patienceMs; waited++) {
    if (waited > 0) usleep(1000);
    CHECK(cudaMemcpy(seen.data(), memory + offset, bytes, cudaMemcpyDeviceToHost));
    for (i = 0; i < bytes && seen[i] == data[i];) i++;
  }
  if (i == bytes) return;
  std::printf("rank %d, line %d: byte %zu of the allocation is %#04x, expected %#04x\n", rank, line,
              offset + i, seen[i], data[i]);
  failures++;
}

//? noRequirements(
ncclDevCommRequirements noRequirements() {
#ifdef NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER
  return NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
#else
  return {};
#endif
}

//? connectFully(
void connectFully(ncclDevCommRequirements& needs) {
#if NCCL_VERSION_CODE >= 22907
  needs.ginConnectionType = NCCL_GIN_CONNECTION_FULL;
#else
  needs.ginForceEnable = true;
#endif
}

//? Listed
// What a devComm is asked for through its list of resources.
struct Listed {
  ncclLsaBarrierHandle lsaBarrier;
  ncclGinBarrierHandle worldBarrier, railBarrier;
  ncclGinSignal_t firstSignal;
  ncclGinCounter_t firstCounter;
};

void connect() {
  ncclUniqueId id;
  if (rank == 0) CHECK(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  CHECK(ncclCommInitRank(&comm, ranks, id, rank));
}

void start(int ranksNeeded) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks != ranksNeeded) {
    if (rank == 0) std::printf("this program takes %d ranks, and has %d\n", ranksNeeded, ranks);
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  next = (rank + 1) % ranks;
  prev = (rank + ranks - 1) % ranks;
  int gpus;
  CHECK(cudaGetDeviceCount(&gpus));
  CHECK(cudaSetDevice(rank % gpus));
  CHECK(cudaMallocHost((void**)&report, sizeof(Report)));
  report->failures = report->waitingAfterLine = 0;
  CHECK(cudaMemcpyToSymbol(deviceReport, &report, sizeof report));
  CHECK(cudaMemcpyToSymbol(deviceRank, &rank, sizeof rank));
  connect();
}

int conclude() {
  MPI_Allreduce(MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  CHECK(ncclCommDestroy(comm));
  if (rank == 0) std::puts(failures ? "FAILED" : "passed");
  MPI_Finalize();
  return failures ? 1 : 0;
}
