// The file of the kernel has helpers for its other kernels too.
#pragma nv_diag_suppress 177

#define DEVICE __device__ __forceinline__
#define BLOCK_SHARED __shared__
#define CASE_KERNEL(name, ...) DEVICE void name(const ncclDevComm& comm, int context, __VA_ARGS__)

constexpr cuda::memory_order kAcquire = cuda::memory_order_acquire;

namespace device {
DEVICE uint32_t thread() { return threadIdx.x; }
DEVICE uint32_t threads() { return blockDim.x; }
DEVICE uint32_t block() { return blockIdx.x; }
DEVICE void syncBlock() { __syncthreads(); }
DEVICE void sleep(uint64_t duration) {
  for (const uint64_t end = nanoseconds() + duration; nanoseconds() < end;) __nanosleep(500);
}
DEVICE uint64_t loadAcquire(uint64_t* word) {
  return cuda::atomic_ref<uint64_t>(*word).load(kAcquire);
}
DEVICE void storeRelaxed(uint64_t* word, uint64_t value) {
  *static_cast<volatile uint64_t*>(word) = value;
}
struct Backoff {
  DEVICE void pause() { __nanosleep(100); }
};
}  // namespace device

// The kernel's arguments.
using Peer = int;
struct Span {
  ncclWindow_t window;
  size_t offset, bytes;
  DEVICE uint64_t* words() const {
    return static_cast<uint64_t*>(ncclGetLocalPointer(window, offset));
  }
};
struct Written : Span {
  Bytes data;
  template <typename Coop>
  DEVICE void fill(Coop coop) const {
    ::fill(coop, window, offset, bytes, data);
  }
};
struct Holds : Span {
  Bytes data;
  template <typename Coop>
  DEVICE void check(Coop coop, int line = __builtin_LINE()) const {
    expectBytes(coop, window, offset, bytes, data, line);
  }
};
using Arrives = Holds;
struct Completion {
  DEVICE void note(int line = __builtin_LINE()) const { waiting(line); }
};
struct Awaited : Completion {
  uint32_t id;
  ncclWindow_t window;
  size_t offset;
  uint64_t value;
};
struct Barrier : Completion {
  BarrierKind kind;
  uint32_t index;
};
struct Answer {
  const char* what;
  uint64_t expected;
  DEVICE void give(uint64_t value, int line = __builtin_LINE()) const {
    expectEqual(what, value, expected, line);
  }
};
