// Each rank tells the other the LID of its adapter, through a real MPI.
#include <infiniband/verbs.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  struct ibv_device* device = ibv_get_device_list(NULL)[0];
  struct ibv_port_attr port;
  if (ibv_query_port(ibv_open_device(device), 1, &port) != 0) return 1;
  int own = port.lid, lids[2];
  MPI_Allgather(&own, 1, MPI_INT, lids, 1, MPI_INT, MPI_COMM_WORLD);
  printf("%s has %s LID\n", ibv_get_device_name(device),
         lids[0] == lids[1] ? "a shared" : "its own");
  return MPI_Finalize();
}
