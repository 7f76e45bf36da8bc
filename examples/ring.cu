// An ordinary GIN program, which knows nothing of gin-tests: each rank puts a number into the next
// rank's window. It needs NCCL 2.29.7 or later. docs/exec.md shows how to build and run it.
#include <mpi.h>
#include <nccl.h>
#include <nccl_device.h>

#include <cstdio>

#define CHECK(call)                                        \
  if (const int code = (call)) {                           \
    std::fprintf(stderr, "%s returned %d\n", #call, code); \
    MPI_Abort(MPI_COMM_WORLD, 1);                          \
  }

// Word 0 of the window is sent, and word 1 receives.
__global__ void passOn(ncclDevComm comm, ncclWindow_t window) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  gin.put(world, (world.rank + 1) % world.nRanks, window, sizeof(int), window, 0, sizeof(int),
          ncclGin_SignalInc{0});
  gin.waitSignal(ncclCoopThread(), 0, 1);
  gin.flush(ncclCoopThread());
}

int main(int argc, char** argv) {
  int rank, ranks, gpus;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  CHECK(cudaGetDeviceCount(&gpus));
  CHECK(cudaSetDevice(rank % gpus));

  ncclUniqueId id;
  ncclComm_t comm;
  if (rank == 0) CHECK(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  CHECK(ncclCommInitRank(&comm, ranks, id, rank));

  int words[] = {100 + rank, -1};
  void* memory;
  ncclWindow_t window;
  CHECK(ncclMemAlloc(&memory, 4096));
  CHECK(cudaMemcpy(memory, words, sizeof words, cudaMemcpyHostToDevice));
  CHECK(ncclCommWindowRegister(comm, memory, 4096, &window, NCCL_WIN_DEFAULT));

  ncclDevCommRequirements needs = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
  needs.ginConnectionType = NCCL_GIN_CONNECTION_FULL;
  needs.ginSignalCount = 1;
  ncclDevComm devComm;
  CHECK(ncclDevCommCreate(comm, &needs, &devComm));

  MPI_Barrier(MPI_COMM_WORLD);
  passOn<<<1, 1>>>(devComm, window);
  CHECK(cudaMemcpy(words, memory, sizeof words, cudaMemcpyDeviceToHost));
  std::printf("rank %d got %d\n", rank, words[1]);
  MPI_Barrier(MPI_COMM_WORLD);

  CHECK(ncclDevCommDestroy(comm, &devComm));
  CHECK(ncclCommWindowDeregister(comm, window));
  CHECK(ncclMemFree(memory));
  CHECK(ncclCommDestroy(comm));
  MPI_Finalize();
  return words[1] == 100 + (rank + ranks - 1) % ranks ? 0 : 1;
}
