// The host's side of the programs in this folder: an ordinary MPI job with one NCCL communicator.
//
// Each program has one mistake, which -DFIXED mends. A comment "reported: KIND" stands above each
// line that `gin-tests check` should name. They need NCCL 2.30.7 or later, and 2 to 8 ranks.
#pragma once

#include <mpi.h>
#include <nccl.h>
#include <nccl_device.h>

#include <cstdio>
#include <vector>

#define CHECK(call)                                        \
  if (const int code = (call)) {                           \
    std::fprintf(stderr, "%s returned %d\n", #call, code); \
    MPI_Abort(MPI_COMM_WORLD, 1);                          \
  }

// A place in a window of ints. Every rank has the same windows.
using Ints = ncclSymPtr<int>;

constexpr int kMaxRanks = 8;

__device__ int wrongValues;

__device__ inline void expect(int seen, int wanted) {
  if (seen != wanted) atomicAdd(&wrongValues, 1);
}

// What `rank` sends as word `index` of its message number `message`. It is never 0.
__device__ inline int payload(int rank, int message, int index) {
  return (rank + 1) << 24 | message << 16 | index;
}

__device__ inline int next(ncclTeam team) { return (team.rank + 1) % team.nRanks; }
__device__ inline int previous(ncclTeam team) {
  return (team.rank + team.nRanks - 1) % team.nRanks;
}

// MPI and the communicator. Programs that run in turn in one process share them, as they take
// seconds to start.
class World {
 public:
  static inline int rank, ranks;
  static inline ncclComm_t comm;

  static void join() {
    if (users_++ > 0) return;
    int gpus;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK(ranks < 2 || ranks > kMaxRanks);
    CHECK(cudaGetDeviceCount(&gpus));
    CHECK(cudaSetDevice(rank % gpus));
    ncclUniqueId id;
    if (rank == 0) CHECK(ncclGetUniqueId(&id));
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    CHECK(ncclCommInitRank(&comm, ranks, id, rank));
  }

  static void leave() {
    if (--users_ > 0) return;
    CHECK(ncclCommDestroy(comm));
    MPI_Finalize();
  }

 private:
  static inline int users_;
};

class Job : public World {
 public:
  // What `connect` asks for.
  ncclDevCommRequirements needs = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;

  Job() {
    join();
    const int none = 0;
    CHECK(cudaMemcpyToSymbol(wrongValues, &none, sizeof none));
    needs.ginConnectionType = NCCL_GIN_CONNECTION_FULL;
    needs.ginContextCount = 1;
  }

  // A new window of zeros.
  Ints window(size_t ints, int flags = NCCL_WIN_DEFAULT) {
    Window window;
    CHECK(ncclMemAlloc(&window.memory, ints * sizeof(int)));
    CHECK(cudaMemset(window.memory, 0, ints * sizeof(int)));
    CHECK(cudaDeviceSynchronize());
    CHECK(ncclCommWindowRegister(comm, window.memory, ints * sizeof(int), &window.handle, flags));
    windows_.push_back(window);
    return Ints(window.handle, 0);
  }

  // It returns when every rank is ready to be sent to.
  ncclDevComm connect() {
    CHECK(ncclDevCommCreate(comm, &needs, &devComm_));
    meet();
    return devComm_;
  }

  // Waits for every rank's kernels.
  void meet() {
    CHECK(cudaDeviceSynchronize());
    MPI_Barrier(MPI_COMM_WORLD);
  }

  // Gives the exit status.
  int finish() {
    meet();
    int wrong;
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpyFromSymbol(&wrong, wrongValues, sizeof wrong));
    if (wrong > 0) std::printf("rank %d: %d values were wrong\n", rank, wrong);
    CHECK(ncclDevCommDestroy(comm, &devComm_));
    for (const Window& window : windows_) {
      CHECK(ncclCommWindowDeregister(comm, window.handle));
      CHECK(ncclMemFree(window.memory));
    }
    leave();
    return wrong > 0;
  }

 private:
  struct Window {
    void* memory;
    ncclWindow_t handle;
  };

  ncclDevComm devComm_;
  std::vector<Window> windows_;
};
