// For LD_PRELOAD: stands in for a library that goes wrong in one start of many.
//
// BAD_START numbers one start of rank 1's workers, from 1. BAD_ACT says what that worker does: it
// may `crash`, `exit` or `pause`. The starts are counted in the length of the file `starts`.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int is(const char* variable, const char* value) {
  return getenv(variable) && strcmp(getenv(variable), value) == 0;
}

__attribute__((constructor)) static void go_wrong(int count, char** words) {
  if (count < 2 || strcmp(words[1], "--internal-worker") != 0 || !is("RANK", "1")) return;
  FILE* starts = fopen("starts", "a");
  fputc('.', starts);
  fflush(starts);
  long number = ftell(starts);
  fclose(starts);
  if (number != atol(getenv("BAD_START"))) return;
  if (is("BAD_ACT", "crash")) raise(SIGSEGV);
  if (is("BAD_ACT", "pause")) pause();
  _exit(1);
}
