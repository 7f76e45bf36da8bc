// The callbacks that CUDA's Sanitizer API patches into a user's kernels under `check`. Each runs
// just before its instruction, in the same threads.
//
// An access becomes a record in four steps, each of which drops most of what reaches it:
//
// 1. It must touch a range of the launch's table.
// 2. The lanes of a warp that touch adjacent bytes are joined, and the first speaks for them.
// 3. It is stamped with the epoch. A load or an atomic that the thread has made before is dropped
//    if it has been recorded in that epoch, so a spin gives one record for each epoch.
// 4. It takes the next place in the ring. If that is full it waits for `check`, which is another
//    process and waits for nothing on the GPU.
#include "../abi/probe.h"

#define INLINE static __device__ __forceinline__
// The result is a SanitizerPatchResult.
#define CALLBACK extern "C" __device__ __noinline__ int

constexpr int CARRY_ON = 0;
// Of Sanitizer_DeviceMemoryFlags. An atomic has the first two, as PROBE_ATOMIC does.
constexpr uint32_t READ_OR_WRITE = PROBE_READ | PROBE_WRITE, PREFETCH = 8;
constexpr uint32_t BULK_BLOCK_BYTES = 16;
// Of the count in ProbeState::reading.
constexpr int COUNT_BITS = 20;
constexpr uint64_t COUNT_MASK = (1 << COUNT_BITS) - 1;
constexpr int TRIES_AT_SHARING = 200;
constexpr uint32_t MOST_REPEATS = 0xffff;
// 2^20 ns are about a millisecond.
constexpr int BUSY_SHIFT = 20;

struct Launch {
  const ProbeTable* table;
  uint32_t number;
};

struct Access {
  uint64_t pc, address, bytes;
  uint16_t kind;
};

// The tests on the CPU have their own.
#ifdef __CUDACC__
INLINE uint32_t lane() {
  uint32_t lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

INLINE uint64_t nanoseconds() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

INLINE void storeAtOnce(uint64_t* to, uint64_t low, uint64_t high) {
  asm volatile("st.volatile.v2.u64 [%0], {%1, %2};" ::"l"(to), "l"(low), "l"(high) : "memory");
}
#endif

INLINE Launch launchOf(void* userData) {
  const uint64_t bits = reinterpret_cast<uint64_t>(userData);
  return {reinterpret_cast<const ProbeTable*>(bits & ((1ull << PROBE_LAUNCH_SHIFT) - 1)),
          uint32_t(bits >> PROBE_LAUNCH_SHIFT)};
}

template <typename T>
INLINE T fresh(const T& word) {
  return *static_cast<const volatile T*>(&word);
}

INLINE unsigned long long* atomicWord(uint64_t& word) {
  return reinterpret_cast<unsigned long long*>(&word);
}

INLINE uint32_t threadInGrid() {
  const uint32_t block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  return ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

INLINE uint64_t mixed(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

// The epoch, as read at some time during the call. The bus serves one reading of a word a
// microsecond, so all threads that want one share the next to begin.
INLINE uint64_t sharedReading(const ProbeTable& table) {
  uint64_t& shared = table.state->reading;
  uint64_t seen = fresh(shared);
  const uint64_t wanted = (seen + 3) & ~1ull;
  for (int tries = 0; tries < TRIES_AT_SHARING; tries++) {
    if (((seen - wanted) & COUNT_MASK) < COUNT_MASK / 2) return seen >> COUNT_BITS;
    if (seen % 2 == 0 && atomicCAS(atomicWord(shared), seen, seen + 1) == seen) {
      const uint64_t epoch = fresh(*table.epoch);
      *static_cast<volatile uint64_t*>(&shared) = epoch << COUNT_BITS | ((seen + 2) & COUNT_MASK);
      return epoch;
    }
    __nanosleep(300);
    seen = fresh(shared);
  }
  // The thread that reads may be one of this warp's, which cannot go on until this one does.
  return fresh(*table.epoch);
}

INLINE uint64_t epochNow(const ProbeTable& table) {
  const uint32_t lanes = __activemask(), first = __ffs(lanes) - 1;
  return __shfl_sync(lanes, lane() == first ? sharedReading(table) : 0, first);
}

INLINE void storePart(uint64_t* to, uint64_t word, uint32_t half, uint16_t quarter, uint16_t lap) {
  storeAtOnce(to, word, half | uint64_t(quarter) << 32 | uint64_t(lap) << 48);
}

INLINE void append(Launch launch, Access access, uint64_t epoch, uint16_t repeats = 0) {
  ProbeState& state = *launch.table->state;
  ProbeRing& ring = *launch.table->ring;
  const uint64_t place = atomicAdd(atomicWord(state.head), 1);
  while (place >= fresh(state.knownTail) + PROBE_RING_RECORDS) {
    const uint64_t tail = fresh(ring.tail);
    atomicMax(atomicWord(state.knownTail), tail);
    if (place >= tail + PROBE_RING_RECORDS) __nanosleep(100000);
  }
  uint64_t* words = reinterpret_cast<uint64_t*>(&ring.records[place % PROBE_RING_RECORDS]);
  const uint16_t lap = place / PROBE_RING_RECORDS + 1;
  storePart(words, access.address, launch.number | uint32_t(access.kind) << 16, 0, lap);
  storePart(words + 2, access.bytes, threadInGrid(), repeats, lap);
  storePart(words + 4, access.pc, epoch, epoch >> 32, lap);
}

INLINE void raiseIfAsked(Launch launch, Access spin, uint64_t epoch) {
  const ProbeRing& ring = *launch.table->ring;
  uint64_t& made = launch.table->state->raises;
  const uint64_t asked = fresh(ring.raises);
  if (asked == fresh(made)) return;
  __threadfence_system();
  const uint64_t address = fresh(ring.raiseAt);
  if (address - spin.address >= spin.bytes || atomicExch(atomicWord(made), asked) == asked) return;
  volatile uint64_t& word = *reinterpret_cast<volatile uint64_t*>(address);
  word = word + fresh(ring.raiseBy);
  append(launch, {spin.pc, address, 0, PROBE_RAISED}, epoch);
}

INLINE void appendUnlessRepeated(Launch launch, Access access, uint64_t epoch) {
  ProbeState& state = *launch.table->state;
  const uint64_t key =
      mixed(mixed(mixed(mixed(0, access.pc), access.address), access.bytes), launch.number);
  const uint64_t ofThread = mixed(key, threadInGrid()), ofEpoch = mixed(key, ~epoch);
  volatile ProbeRepeats& last = state.repeats[ofThread % PROBE_CACHE_ENTRIES];
  uint32_t repeats = 0;
  if (last.key == ofThread) {
    repeats = last.count;
    // Of all the threads that spin on one word, the first to see a new epoch speaks for them.
    if (last.epoch == uint32_t(epoch) ||
        atomicExch(atomicWord(state.recorded[ofEpoch % PROBE_CACHE_ENTRIES]), ofEpoch) == ofEpoch) {
      last.epoch = epoch;
      last.count = min(repeats + 1, MOST_REPEATS);
      return;
    }
    raiseIfAsked(launch, access, epoch);
  }
  last.key = ofThread;
  last.epoch = epoch;
  last.count = 0;
  append(launch, access, epoch, repeats);
}

INLINE void noteBusy(const ProbeTable& table) {
  const uint64_t now = nanoseconds() >> BUSY_SHIFT;
  if (fresh(table.state->busy) < now && atomicMax(atomicWord(table.state->busy), now) < now) {
    *static_cast<volatile uint64_t*>(&table.ring->busy) = now;
  }
}

// The first range that the access touches, if any.
INLINE const ProbeRange* rangeOf(const ProbeTable& table, Access access) {
  uint32_t low = 0, high = table.rangeCount;
  while (low < high) {
    const uint32_t middle = (low + high) / 2;
    if (table.ranges[middle].end <= access.address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const ProbeRange* range = table.ranges + low;
  return low < table.rangeCount && range->start < access.address + access.bytes ? range : nullptr;
}

// Gives the bytes of the run of lanes that this one begins, or 0 if it continues another's. `lanes`
// are here together.
INLINE uint64_t joined(uint32_t lanes, Access access) {
  const uint32_t below = lanes & ((1u << lane()) - 1);
  const int previous = below ? 31 - __clz(below) : lane();
  const uint64_t end = access.address + access.bytes;
  const uint64_t previousPc = __shfl_sync(lanes, access.pc, previous);
  const uint64_t previousStart = __shfl_sync(lanes, access.address, previous);
  const uint64_t previousEnd = __shfl_sync(lanes, end, previous);
  const bool continues = below && previousPc == access.pc && previousStart <= access.address &&
                         access.address <= previousEnd && previousEnd <= end;
  const uint32_t laterRuns = __ballot_sync(lanes, !continues) & ~((2u << lane()) - 1);
  const uint32_t upToNextRun = lanes & ((laterRuns & -laterRuns) - 1);
  const uint64_t runEnd = __shfl_sync(lanes, end, 31 - __clz(upToNextRun));
  return continues ? 0 : runEnd - access.address;
}

INLINE int observe(void* userData, Access access, const void* stored = nullptr) {
  const Launch launch = launchOf(userData);
  if (!launch.table) return CARRY_ON;
  const ProbeTable& table = *launch.table;
  const bool isStore = (access.kind & READ_OR_WRITE) == PROBE_WRITE;
  const ProbeRange* range = rangeOf(table, access);
  if (!range) {
    if (isStore) noteBusy(table);
  } else if (range->watch == ProbeWatch::Requests) {
    const uint32_t at = (access.address - range->start) % PROBE_SLOT_BYTES;
    if (isStore && stored && access.bytes == 16 &&
        (at == PROBE_IDS_AT || at == PROBE_OPERATION_AT)) {
      const uint32_t* words = static_cast<const uint32_t*>(stored);
      const uint16_t kind = at == PROBE_IDS_AT ? PROBE_IDS : PROBE_OPERATION;
      append(launch, {access.pc, access.address - at, words[2] | uint64_t(words[3]) << 32, kind},
             epochNow(table));
    }
  } else {
    access.bytes = joined(__activemask(), access);
    const uint64_t epoch = epochNow(table);
    if (!access.bytes) return CARRY_ON;
    if (isStore) {
      append(launch, access, epoch);
    } else {
      appendUnlessRepeated(launch, access, epoch);
    }
    if (range->watch == ProbeWatch::Fatal) __threadfence_system();
  }
  return CARRY_ON;
}

CALLBACK ginTestsAccess(void* userData, uint64_t pc, void* address, uint32_t bytes, uint32_t flags,
                        const void* stored) {
  const uint16_t kind = flags & READ_OR_WRITE;
  if (!kind || flags & PREFETCH) return CARRY_ON;
  return observe(userData, {pc, reinterpret_cast<uint64_t>(address), bytes, kind}, stored);
}

CALLBACK ginTestsAsyncCopy(void* userData, uint64_t pc, void* from, uint32_t, uint32_t bytes) {
  return observe(userData, {pc, reinterpret_cast<uint64_t>(from), bytes, PROBE_READ | PROBE_COPY});
}

// The upper half of `blocks` may be a mask.
INLINE uint64_t bulkBytes(uint32_t blocks) { return (blocks & 0xffff) * BULK_BLOCK_BYTES; }

CALLBACK ginTestsBulkLoad(void* userData, uint64_t pc, uint64_t from, uint32_t, uint32_t,
                          uint32_t blocks, uint32_t) {
  return observe(userData, {pc, from, bulkBytes(blocks), PROBE_READ | PROBE_COPY});
}

CALLBACK ginTestsBulkStore(void* userData, uint64_t pc, uint64_t to, uint32_t, uint32_t blocks) {
  return observe(userData, {pc, to, bulkBytes(blocks), PROBE_WRITE | PROBE_COPY});
}

CALLBACK ginTestsBlockEnter(void* userData, uint64_t pc) {
  const Launch launch = launchOf(userData);
  if (launch.table &&
      !(blockIdx.x | blockIdx.y | blockIdx.z | threadIdx.x | threadIdx.y | threadIdx.z)) {
    append(launch, {pc, 0, 0, PROBE_KERNEL_BEGAN}, epochNow(*launch.table));
  }
  return CARRY_ON;
}

// The host learns of a kernel's end only if the program asks, so the threads count themselves out.
CALLBACK ginTestsBlockExit(void* userData, uint64_t pc) {
  const Launch launch = launchOf(userData);
  if (!launch.table) return CARRY_ON;
  const uint32_t lanes = __activemask();
  if (lane() != __ffs(lanes) - 1) return CARRY_ON;
  uint64_t& ended = launch.table->state->ended[launch.number % PROBE_LAUNCH_SLOTS];
  const uint64_t blocks = uint64_t(gridDim.x) * gridDim.y * gridDim.z;
  const uint64_t threads = blocks * blockDim.x * blockDim.y * blockDim.z;
  if (atomicAdd(atomicWord(ended), __popc(lanes)) + __popc(lanes) == threads) {
    atomicExch(atomicWord(ended), 0);
    append(launch, {pc, 0, 0, PROBE_KERNEL_ENDED}, epochNow(*launch.table));
    // The host must not go on with what a kernel has made of a signal that nobody sent.
    while (fresh(launch.table->ring->raises)) __nanosleep(1000000);
  }
  return CARRY_ON;
}
