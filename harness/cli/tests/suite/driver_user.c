// Finds the driver's functions in each way that libraries do, and uses them with the adapter.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/mlx5dv.h>
#include <stdio.h>

enum { IO_MEMORY = 4, DMA_BUF = 1 };

typedef int Lookup(const char* name, void** function, int version, uint64_t flags, int* outcome);
typedef int Register(void* address, size_t bytes, unsigned flags);
typedef int Export(int* handle, void* address, size_t bytes, int kind, uint64_t flags);

static _Alignas(65536) char memory[65536];
static int outcome;

static void* through(Lookup* lookup, const char* name) {
  void* function = NULL;
  return lookup(name, &function, 13000, 0, &outcome) == 0 ? function : NULL;
}

static void use(struct ibv_pd* pd, const char* way, Register* map, Export* export) {
  void* doorbell = mlx5dv_devx_alloc_uar(pd->context, 0)->reg_addr;
  int descriptor = -1;
  export(&descriptor, memory, sizeof memory, DMA_BUF, 0);
  struct ibv_mr* region = ibv_reg_dmabuf_mr(pd, 0, sizeof memory, 0, descriptor, 0);
  printf("%s: doorbell %d, other memory %d, region %d\n", way, map(doorbell, 8, IO_MEMORY),
         map(memory, 8, IO_MEMORY), region != NULL);
}

int main(void) {
  struct ibv_pd* pd = ibv_alloc_pd(ibv_open_device(ibv_get_device_list(NULL)[0]));
  void* driver = dlopen("./driver", RTLD_NOW);
  const char *map = "cuMemHostRegister", *export = "cuMemGetHandleForAddressRange";
  use(pd, "dlsym", dlsym(driver, "cuMemHostRegister_v2"), dlsym(driver, export));
  Lookup *first = dlsym(driver, "cuGetProcAddress"), *second = dlsym(driver, "cuGetProcAddress_v2");
  use(pd, "first", through(first, map), through(first, export));
  use(pd, "second", through(second, map), through(second, export));
  Lookup* asked_for = through(first, "cuGetProcAddress");
  outcome = 0;
  use(pd, "asked for", through(asked_for, map), through(asked_for, export));
  printf("outcome %d, missing %d\n", outcome,
         !through(second, "cuOther") && !dlsym(driver, "none"));
  // What comes next depends on who asks: for this program it is the preloaded library.
  printf("next %d\n", dlsym(RTLD_NEXT, "dlopen") == dlsym(RTLD_DEFAULT, "dlopen"));
}
