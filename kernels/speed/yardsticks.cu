// What the GPU figures are held against: a bare mailbox round trip, a plain pinned copy, and CUDA's
// own device malloc beside the heap.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "../heap/heap.h"

namespace {

constexpr uint32_t kThreads = 64 << 10, kBlock = 256, kPairs = 8, kTrips = 20000;
constexpr uint64_t kHeapBytes = 1 << 30, kCopyBytes = 64 << 20;

void require(cudaError_t result) {
  if (result == cudaSuccess) return;
  std::fprintf(stderr, "error: %s\n", cudaGetErrorString(result));
  std::exit(1);
}

// The shortest of five runs, in seconds by the device's clock.
template <typename Work>
double timed(Work work) {
  cudaEvent_t start, stop;
  require(cudaEventCreate(&start));
  require(cudaEventCreate(&stop));
  float best = 1e9, millis;
  for (int run = 0; run < 5; run++) {
    require(cudaEventRecord(start));
    work([&] { require(cudaEventRecord(stop)); });
    require(cudaDeviceSynchronize());
    require(cudaEventElapsedTime(&millis, start, stop));
    best = std::min(best, millis);
  }
  return best / 1e3;
}

__global__ void ping(uint64_t* out, const uint64_t* back) {
  for (uint64_t trip = 1; trip <= kTrips; trip++) {
    device::storeRelaxed(out, trip);
    while (device::loadAcquire(back) != trip) {
    }
  }
}

// Every class is equally likely.
template <bool Ours>
__global__ void churn(void* window, uint64_t* failures) {
  const Heap heap(window, kHeapBytes);
  uint32_t state = blockIdx.x * blockDim.x + threadIdx.x;
  for (uint32_t pair = 0; pair < kPairs; pair++) {
    state = state * 747796405 + 2891336453;
    const uint32_t bytes = Heap::sizeOf((state ^ state >> 15) * 277803737 >> 28);
    void* block = Ours ? heap.allocate(device::Lanes::wholeWarp(), bytes) : malloc(bytes);
    if (block) {
      *static_cast<volatile uint32_t*>(block) = state;
    } else {
      device::add(failures, 1);
    }
    Ours ? heap.free(static_cast<char*>(block)) : free(block);
  }
}

}  // namespace

int main() {
  require(cudaDeviceSetLimit(cudaLimitMallocHeapSize, kHeapBytes));
  uint64_t *pinned, *failures, failed;
  void* window;
  require(cudaMallocHost(&pinned, kCopyBytes));
  require(cudaMalloc(&window, kHeapBytes));
  require(cudaMalloc(&failures, sizeof *failures));

  const double trips = timed([&](auto stop) {
    volatile uint64_t *out = pinned, *back = pinned + 64;
    *out = *back = 0;
    ping<<<1, 1>>>(pinned, pinned + 64);
    stop();
    cudaStreamQuery(nullptr);
    for (uint64_t trip = 1; trip <= kTrips; *back = trip++) {
      while (*out != trip) {
      }
    }
  });
  std::printf("mailbox round trip: %.2f us\n", trips / kTrips * 1e6);

  const double copy = timed([&](auto stop) {
    require(cudaMemcpyAsync(window, pinned, kCopyBytes, cudaMemcpyHostToDevice));
    stop();
  });
  std::printf("pinned copy of 64 MiB to the GPU: %.2f GB/s\n", kCopyBytes / copy / 1e9);

  require(cudaMemset(window, 0, kHeapBytes));
  require(cudaMemset(failures, 0, sizeof *failures));
  for (const bool ours : {true, false}) {
    const double seconds = timed([&](auto stop) {
      (ours ? churn<true> : churn<false>)<<<kThreads / kBlock, kBlock>>>(window, failures);
      stop();
    });
    std::printf("%s: %.2f million pairs/s\n", ours ? "the heap" : "CUDA's device malloc",
                kThreads * kPairs / seconds / 1e6);
  }
  require(cudaMemcpy(&failed, failures, sizeof failed, cudaMemcpyDeviceToHost));
  require(failed ? cudaErrorMemoryAllocation : cudaSuccess);
}
