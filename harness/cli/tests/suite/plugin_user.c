// Plays NCCL's part: loads the RMA plugin that the environment names, and puts a word with a signal
// into the next rank's host memory. Handles go through files.
//
// usage: user RANK [STATUS]
// With MISTAKE set, rank 0 puts past the end, and neither rank minds. If it is "hang", both then
// wait.
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The places of the calls in version 14's table.
enum { INIT = 1, LISTEN = 4, CONNECT, CONTEXTS, REGISTER, PUT_SIGNAL = 14, TEST = 17 };

#define CALL(place, ...) \
  if (((int (*)())table[place])(__VA_ARGS__) != 0) return 10 + place

static void exchange(const char* round, int rank, int ranks, char (*handles)[128]) {
  char name[32];
  snprintf(name, sizeof name, "%s.%d", round, rank);
  FILE* file = fopen(name, "w");
  fwrite(handles[rank], 128, 1, file);
  fclose(file);
  for (int peer = 0; peer < ranks; usleep(1000)) {
    snprintf(name, sizeof name, "%s.%d", round, peer);
    if (!(file = fopen(name, "r"))) continue;
    peer += fread(handles[peer], 128, 1, file);
    fclose(file);
  }
}

int main(int argc, char** argv) {
  alarm(60);
  const int rank = atoi(argv[1]), ranks = 2;
  void** table = dlsym(dlopen(getenv("NCCL_RMA_PLUGIN"), RTLD_NOW), "ncclRmaPlugin_v14");
  void *plugin, *listener, *group, *contexts, *region, *request;
  char handles[2][128], *each[] = {handles[0], handles[1]};
  // What is sent, what arrives, and the signal.
  static volatile uint64_t words[3];
  words[0] = 100 + rank;
  CALL(INIT, &plugin, (uint64_t)0, NULL);
  CALL(LISTEN, plugin, 0, handles[rank], &listener);
  exchange("listening", rank, ranks, handles);
  CALL(CONNECT, plugin, each, ranks, rank, listener, &group);
  CALL(CONTEXTS, group, NULL, &contexts);
  CALL(REGISTER, group, words, sizeof words, 1, (uint64_t)0, &region);
  exchange("registered", rank, ranks, handles);
  const char* mistake = getenv("MISTAKE");
  const uint64_t offset = mistake && rank == 0 ? sizeof words : 8;
  CALL(PUT_SIGNAL, contexts, 0, (uint64_t)0, region, (size_t)8, offset, region, 1 - rank,
       (uint64_t)16, region, (uint64_t)0, 1, true, &request);
  for (int done = 0; !done; usleep(100)) {
    if (((int (*)())table[TEST])(group, request, &done) == 0) continue;
    if (!mistake) return 10 + TEST;
    break;
  }
  while (words[2] == 0) usleep(100);
  printf("%s got %lu\n", getenv("NCCL_HOSTID"), words[1]);
  exchange("finished", rank, ranks, handles);
  if (mistake && strcmp(mistake, "hang") == 0) pause();
  return argc > 2 ? atoi(argv[2]) : 0;
}
