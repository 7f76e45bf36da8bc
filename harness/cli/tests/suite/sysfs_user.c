// Reads the adapter's entry as NCCL and NVSHMEM do. With -DMPI, a stand-in for MPI's library.
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ENTRY "/sys/class/infiniband/mlx5_soft"

int mpi_sees(const char* path);

#ifdef MPI

int mpi_sees(const char* path) { return access(path, F_OK) == 0; }

#else

int main(void) {
  assert(access(ENTRY, F_OK) == 0 && !mpi_sees(ENTRY) && mpi_sees("/proc"));
  char text[PATH_MAX] = "", subsystem[PATH_MAX], *device = realpath(ENTRY "/device", NULL);
  assert(strcmp(realpath(ENTRY "/device", text), device) == 0);
  puts(device);
  // NCCL takes a device that has none for a virtual one.
  snprintf(subsystem, sizeof subsystem, "%s/subsystem", device);
  assert(realpath(subsystem, NULL) == NULL && errno == ENOENT);
  assert(strcmp(realpath("/proc/..", NULL), "/") == 0);

  struct ibv_context* context = ibv_open_device(ibv_get_device_list(NULL)[0]);
  struct ibv_port_attr port;
  union ibv_gid gid;
  assert(ibv_query_port(context, 1, &port) == 0 && ibv_query_gid(context, 1, 3, &gid) == 0);
  printf("MTU %d\n", 128 << port.active_mtu);
  FILE* file = fopen(ENTRY "/ports/1/gids/3", "re");
  for (int i = 0; i < 16; i += 2) {
    unsigned group;
    assert(fscanf(file, "%x:", &group) == 1 && group == (gid.raw[i] << 8 | gid.raw[i + 1]));
  }
  for (int i = 0; i < port.gid_tbl_len; i++) {
    snprintf(text, sizeof text, ENTRY "/ports/1/gid_attrs/types/%d", i);
    assert(access(text, R_OK) == 0);
  }
  const int bytes = read(open(ENTRY "/ports/1/gid_attrs/types/3", O_RDONLY), text, 15);
  printf("%.*s", bytes, text);
  return 0;
}

#endif
