// Plays NCCL's part as a communicator starts: it finds its node as NCCL does, learns the other
// ranks' through files, and tells the profiler. Built as a library whose name is NCCL's.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NAME_BYTES = 256, MOST_RANKS = 8, PROFILER_INIT = 1 };

int ncclGetVersion(int* code) {
  *code = 23207;
  return 0;
}

// Gives how many nodes there are.
static int join(int rank, int ranks) {
  static char nodes[MOST_RANKS][NAME_BYTES];
  char name[32];
  gethostname(nodes[rank], NAME_BYTES);
  if (getenv("NCCL_HOSTID")) strcpy(nodes[rank], getenv("NCCL_HOSTID"));
  snprintf(name, sizeof name, "node.%d", rank);
  FILE* file = fopen(name, "w");
  fwrite(nodes[rank], NAME_BYTES, 1, file);
  fclose(file);

  int count = 0;
  for (int peer = 0; peer < ranks; peer++) {
    snprintf(name, sizeof name, "node.%d", peer);
    for (size_t got = 0; got == 0; usleep(1000)) {
      if (!(file = fopen(name, "r"))) continue;
      got = fread(nodes[peer], NAME_BYTES, 1, file);
      fclose(file);
    }
    int first = 0;
    while (strcmp(nodes[first], nodes[peer]) != 0) first++;
    count += first == peer;
  }

  void** profiler = dlsym(dlopen(getenv("NCCL_PROFILER_PLUGIN"), RTLD_NOW), "ncclProfiler_v5");
  void* context;
  int events = 0;
  ((int (*)())profiler[PROFILER_INIT])(&context, (uint64_t)1, &events, "", count, ranks, rank,
                                       NULL);
  return count;
}

// With this library preloaded, a program that has JOIN="RANK RANKS" joins before it starts.
__attribute__((constructor)) static void join_if_asked(void) {
  int rank, ranks;
  if (!getenv("JOIN") || sscanf(getenv("JOIN"), "%d %d", &rank, &ranks) != 2) return;
  alarm(60);
  printf("rank %d sees %d nodes\n", rank, join(rank, ranks));
  fflush(stdout);
}
