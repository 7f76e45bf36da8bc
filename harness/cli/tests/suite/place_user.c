// Prints each way in which a program learns its place on its machine.
#include <mpi.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank, local_rank, local_size, length, sum;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm machine, others;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_rank(machine, &local_rank);
  MPI_Comm_size(machine, &local_size);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, machine);
  MPI_Comm_split_type(MPI_COMM_WORLD, rank ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, 0, MPI_INFO_NULL,
                      &others);
  if ((others == MPI_COMM_NULL) != (rank == 0)) return 3;

  char host[256], processor[MPI_MAX_PROCESSOR_NAME], too_short[4];
  struct utsname system;
  struct addrinfo* found;
  if (gethostname(host, sizeof host) || uname(&system) || !gethostname(too_short, 4)) return 4;
  MPI_Get_processor_name(processor, &length);
  if (getaddrinfo(host, NULL, NULL, &found) || !gethostbyname(host)) return 5;
  printf("rank %d: %s %s %.*s, %d of %d, whose ranks sum to %d\n", rank, host, system.nodename,
         length, processor, local_rank, local_size, sum);
  return MPI_Finalize();
}
