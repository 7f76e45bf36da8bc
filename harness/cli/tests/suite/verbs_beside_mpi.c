// Three parts: a stand-in for the real libibverbs (-DREAL), one for MPI's library (-DMPI), and a
// program that uses both.
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>

struct ibv_context* mpi_open(int by_name);
void mpi_describe(const char* label, struct ibv_context* context);

#ifdef REAL

static struct ibv_device device = {.name = "real_0"}, *devices[] = {&device, NULL};
static struct ibv_context context = {.device = &device};

struct ibv_device** ibv_get_device_list(int* count) {
  return devices;
}
const char* ibv_get_device_name(struct ibv_device* it) { return it->name; }
struct ibv_context* ibv_open_device(struct ibv_device* it) {
  return &context;
}

int ibv_query_device(struct ibv_context* it, struct ibv_device_attr* attributes) {
  strcpy(attributes->fw_ver, "real");
  return 0;
}

#else

static struct ibv_context* open_first(int by_name) {
  if (!by_name) return ibv_open_device(ibv_get_device_list(NULL)[0]);
  void* library = dlopen("libibverbs.so.1", RTLD_NOW);
  typeof(&ibv_get_device_list) list = dlsym(library, "ibv_get_device_list");
  typeof(&ibv_open_device) open = dlsym(library, "ibv_open_device");
  return open(list(NULL)[0]);
}

static void describe(const char* label, struct ibv_context* context) {
  struct ibv_device_attr attributes = {};
  ibv_query_device(context, &attributes);
  printf("%s: %s, answered by %s\n", label, ibv_get_device_name(context->device),
         strcmp(attributes.fw_ver, "real") == 0 ? "real" : "soft");
}

#ifdef MPI

struct ibv_context* mpi_open(int by_name) {
  return open_first(by_name);
}
void mpi_describe(const char* label, struct ibv_context* context) { describe(label, context); }

#else

int main(void) {
  for (int by_name = 0; by_name < 2; by_name++) {
    struct ibv_context *mpis = mpi_open(by_name), *own = open_first(by_name);
    mpi_describe("MPI's in MPI", mpis);
    describe("MPI's outside", mpis);
    mpi_describe("own in MPI", own);
    describe("own outside", own);
  }
  return 0;
}

#endif
#endif
