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
//
// The lanes in a callback must never take different branches; lockstep.h says why.
#include "../abi/probe.h"
#include "lockstep.h"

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

INLINE Launch launchOf(void* userData) {
  const uint64_t bits = reinterpret_cast<uint64_t>(userData);
  return {reinterpret_cast<const ProbeTable*>(bits & ((1ull << PROBE_LAUNCH_SHIFT) - 1)),
          uint32_t(bits >> PROBE_LAUNCH_SHIFT)};
}

INLINE uint64_t mixed(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

// The epoch, as read at some time during the call. The bus serves one reading of a word a
// microsecond, so all threads that want one share the next to begin.
INLINE uint64_t epochNow(const ProbeTable& table) {
  ProbeState& state = *table.state;
  unsigned long long* shared = aim(lane() == firstLane(), &state.reading, state);
  uint64_t seen = freshForAll(state.reading);
  const uint64_t wanted = (seen + 3) & ~1ull;
  for (int tries = 0; tries < TRIES_AT_SHARING; tries++) {
    if (((seen - wanted) & COUNT_MASK) < COUNT_MASK / 2) return seen >> COUNT_BITS;
    if (seen % 2 == 0 && ofLane(firstLane(), atomicCAS(shared, seen, seen + 1)) == seen) {
      const uint64_t epoch = freshForAll(*table.epoch);
      *static_cast<volatile uint64_t*>(&state.reading) =
          epoch << COUNT_BITS | ((seen + 2) & COUNT_MASK);
      return epoch;
    }
    __nanosleep(300);
    seen = freshForAll(state.reading);
  }
  // The warp that reads has been held up.
  return freshForAll(*table.epoch);
}

// Appends a record for each lane that `speaks`.
INLINE void append(bool speaks, Launch launch, Access access, uint64_t epoch,
                   uint16_t repeats = 0) {
  ProbeState& state = *launch.table->state;
  ProbeRing& ring = *launch.table->ring;
  const uint64_t place = choose(speaks, atomicAdd(aim(speaks, &state.head, state), 1), 0);
  while (anyLane(place >= fresh(state.knownTail) + PROBE_RING_RECORDS)) {
    const uint64_t tail = fresh(ring.tail);
    atomicMax(aim(lane() == firstLane(), &state.knownTail, state), tail);
    if (anyLane(place >= tail + PROBE_RING_RECORDS)) __nanosleep(100000);
  }
  uint64_t* words = reinterpret_cast<uint64_t*>(&ring.records[place % PROBE_RING_RECORDS]);
  const uint64_t lap = place / PROBE_RING_RECORDS + 1;
  const auto storePart = [&](int part, uint64_t word, uint32_t half, uint16_t quarter) {
    storeAtOnce(aim(speaks, words + 2 * part, state), word,
                half | uint64_t(quarter) << 32 | lap << 48);
  };
  storePart(0, access.address, launch.number | uint32_t(access.kind) << 16, 0);
  storePart(1, access.bytes, threadInGrid(), repeats);
  storePart(2, access.pc, epoch, epoch >> 32);
}

INLINE void raiseIfAsked(bool spins, Launch launch, Access spin, uint64_t epoch) {
  const ProbeRing& ring = *launch.table->ring;
  ProbeState& state = *launch.table->state;
  const uint64_t asked = freshForAll(ring.raises);
  if (asked == freshForAll(state.raises)) return;
  __threadfence_system();
  const uint64_t address = freshForAll(ring.raiseAt);
  const bool spinsThere = spins & (address - spin.address < spin.bytes);
  const bool raises =
      spinsThere & (atomicExch(aim(spinsThere, &state.raises, state), asked) != asked);
  if (!anyLane(raises)) return;
  // Every lane stores the same sum.
  uint64_t& word = *reinterpret_cast<uint64_t*>(address);
  *static_cast<volatile uint64_t*>(&word) = freshForAll(word) + fresh(ring.raiseBy);
  append(raises, launch, {spin.pc, address, 0, PROBE_RAISED}, epoch);
}

INLINE void appendUnlessRepeated(bool speaks, Launch launch, Access access, uint64_t epoch) {
  ProbeState& state = *launch.table->state;
  const uint64_t key =
      mixed(mixed(mixed(mixed(0, access.pc), access.address), access.bytes), launch.number);
  const uint64_t ofThread = mixed(key, threadInGrid()), ofEpoch = mixed(key, ~epoch);
  // A lane that is silent must load too. Those all take one entry, which costs a single load.
  ProbeRepeats& last = state.repeats[choose(speaks, ofThread % PROBE_CACHE_ENTRIES, 0)];
  const bool isRepeat = speaks & (fresh(last.key) == ofThread);
  const uint32_t repeats = choose(isRepeat, fresh(last.count), 0);
  // Of all the threads that spin on one word, the first to see a new epoch speaks for them.
  const bool seesNewEpoch = isRepeat & (fresh(last.epoch) != uint32_t(epoch));
  bool speaksAgain = false;
  if (anyLane(seesNewEpoch)) {
    uint64_t* recorded = &state.recorded[ofEpoch % PROBE_CACHE_ENTRIES];
    speaksAgain =
        seesNewEpoch & (atomicExch(aim(seesNewEpoch, recorded, state), ofEpoch) != ofEpoch);
  }
  const bool isDropped = isRepeat & !speaksAgain;
  const uint64_t count = choose(isDropped, repeats + (repeats < MOST_REPEATS), 0);
  storeAtOnce(aim(speaks, &last, state), ofThread, uint32_t(epoch) | count << 32);
  if (anyLane(speaksAgain)) raiseIfAsked(speaksAgain, launch, access, epoch);
  if (anyLane(speaks & !isDropped)) append(speaks & !isDropped, launch, access, epoch, repeats);
}

INLINE void noteBusy(const ProbeTable& table) {
  ProbeState& state = *table.state;
  const uint64_t now = ofLane(firstLane(), nanoseconds() >> BUSY_SHIFT);
  if (freshForAll(state.busy) >= now) return;
  if (ofLane(firstLane(), atomicMax(aim(lane() == firstLane(), &state.busy, state), now)) < now) {
    *static_cast<volatile uint64_t*>(&table.ring->busy) = now;
  }
}

// The first range that ends after `address`, or else the last. The search takes as many steps
// for every address.
INLINE const ProbeRange& rangeNear(const ProbeTable& table, uint64_t address) {
  uint32_t low = 0;
  for (uint32_t left = table.rangeCount; left > 1; left -= left / 2) {
    low += choose(table.ranges[low + left / 2 - 1].end <= address, left / 2, 0);
  }
  return table.ranges[low];
}

// Gives the bytes of the run of watched lanes that this one begins, or 0 if it begins none.
INLINE uint64_t joined(bool isWatched, Access access) {
  const uint32_t lanes = __ballot_sync(__activemask(), isWatched), own = 1u << lane();
  const uint32_t below = lanes & (own - 1);
  const int previous = choose(below != 0, 31 - __clz(below), lane());
  const uint64_t end = access.address + access.bytes;
  const uint64_t previousStart = ofLane(previous, access.address);
  const uint64_t previousEnd = ofLane(previous, end);
  const bool continues = (below != 0) & (previousStart <= access.address) &
                         (access.address <= previousEnd) & (previousEnd <= end);
  const bool begins = isWatched & !continues;
  const uint32_t laterRuns = __ballot_sync(__activemask(), begins) & ~(2 * own - 1);
  const uint32_t upToNextRun = (lanes | own) & ((laterRuns & -laterRuns) - 1);
  const uint64_t runEnd = ofLane(31 - __clz(upToNextRun), end);
  return choose(begins, runEnd - access.address, 0);
}

// `store` is of the 16 bytes at `stored`, and may go to a slot of `queues`.
INLINE void observeRequest(bool isInQueues, Launch launch, Access store, const ProbeRange& queues,
                           const void* stored) {
  const uint32_t at = (store.address - queues.start) % PROBE_SLOT_BYTES;
  const bool speaks = isInQueues & ((at == PROBE_IDS_AT) | (at == PROBE_OPERATION_AT));
  if (!anyLane(speaks)) return;
  const uint32_t* words = static_cast<const uint32_t*>(stored);
  const uint16_t kind = choose(at == PROBE_IDS_AT, PROBE_IDS, PROBE_OPERATION);
  append(speaks, launch, {store.pc, store.address - at, words[2] | uint64_t(words[3]) << 32, kind},
         epochNow(*launch.table));
}

// The lanes are at one instruction. So they share `access.pc` and `access.kind`, and where
// something is `stored`, the number of its bytes.
INLINE int observe(void* userData, Access access, const void* stored = nullptr) {
  const Launch launch = launchOf(userData);
  if (!launch.table) return CARRY_ON;
  const ProbeTable& table = *launch.table;
  const bool isStore = (access.kind & READ_OR_WRITE) == PROBE_WRITE;
  const ProbeRange& range = rangeNear(table, access.address);
  const bool isInRange = (table.rangeCount > 0) & (access.address < range.end) &
                         (range.start < access.address + access.bytes);
  if (isStore && anyLane(!isInRange)) noteBusy(table);
  if (!anyLane(isInRange)) return CARRY_ON;

  const bool isInQueues = isInRange & (range.watch == ProbeWatch::Requests);
  if (isStore && stored && access.bytes == 16) {
    observeRequest(isInQueues, launch, access, range, stored);
  }
  const bool isWatched = isInRange & !isInQueues;
  if (!anyLane(isWatched)) return CARRY_ON;
  access.bytes = joined(isWatched, access);
  const uint64_t epoch = epochNow(table);
  if (isStore) {
    append(access.bytes != 0, launch, access, epoch);
  } else {
    appendUnlessRepeated(access.bytes != 0, launch, access, epoch);
  }
  if (anyLane(isWatched & (range.watch == ProbeWatch::Fatal))) __threadfence_system();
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
  const bool isFirst =
      !(blockIdx.x | blockIdx.y | blockIdx.z | threadIdx.x | threadIdx.y | threadIdx.z);
  if (launch.table && anyLane(isFirst)) {
    append(isFirst, launch, {pc, 0, 0, PROBE_KERNEL_BEGAN}, epochNow(*launch.table));
  }
  return CARRY_ON;
}

// The host learns of a kernel's end only if the program asks, so the threads count themselves out.
CALLBACK ginTestsBlockExit(void* userData, uint64_t pc) {
  const Launch launch = launchOf(userData);
  if (!launch.table) return CARRY_ON;
  ProbeState& state = *launch.table->state;
  const bool isFirst = lane() == firstLane();
  const uint32_t leaving = __popc(__activemask());
  unsigned long long* ended = aim(isFirst, &state.ended[launch.number % PROBE_LAUNCH_SLOTS], state);
  const uint64_t blocks = uint64_t(gridDim.x) * gridDim.y * gridDim.z;
  const uint64_t threads = blocks * blockDim.x * blockDim.y * blockDim.z;
  if (ofLane(firstLane(), atomicAdd(ended, leaving)) + leaving == threads) {
    atomicExch(ended, 0);
    append(isFirst, launch, {pc, 0, 0, PROBE_KERNEL_ENDED}, epochNow(*launch.table));
    // The host must not go on with what a kernel has made of a signal that nobody sent.
    while (freshForAll(launch.table->ring->raises)) __nanosleep(1000000);
  }
  return CARRY_ON;
}
