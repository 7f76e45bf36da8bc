// The source of kernel.cubin, whose instructions the tests name by their offsets:
//   nvcc -cubin -arch=sm_90 -lineinfo kernel.cu
// clang-format off
#line 1 "/nccl/include/nccl_device/gin.h"
__device__ __forceinline__ void waitFor(volatile int* signal) {
  while (!*signal) {}
}
#line 1 "/program/ring.cu"
__device__ __forceinline__ int receive(int* window) {
  waitFor(window);
  return window[1];
}
template <int at>
__global__ void pass(int* window) {
  window[at] = receive(window);
}
template __global__ void pass<2>(int*);
