// Runs every corner, or those that are named, and prints a line of notes for each.

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

enum { MOST_CORNERS = 512, LIMIT_SECONDS = 20 };

typedef struct {
  const char* name;
  void (*body)(void);
} Corner;

static Corner corners[MOST_CORNERS];
static int count;

void add_corner(const char* name, void (*body)(void)) {
  NEED(count < MOST_CORNERS);
  corners[count++] = (Corner){name, body};
}

void give_up(const char* what) {
  note("CANNOT PREPARE %s", what);
  _exit(1);
}

// Says whether it came to its end.
static bool run(Corner corner) {
  dprintf(STDOUT_FILENO, "%s:", corner.name);
  const pid_t child = fork();
  if (child == 0) {
    alarm(LIMIT_SECONDS);
    open_device();
    corner.body();
    _exit(0);
  }
  int status;
  NEED(child > 0 && waitpid(child, &status, 0) == child);
  if (WIFSIGNALED(status)) {
    dprintf(STDOUT_FILENO, WTERMSIG(status) == SIGALRM ? " HANGS" : " CRASHES");
  }
  dprintf(STDOUT_FILENO, "\n");
  return status == 0;
}

int main(int argc, char** argv) {
  int ran = 0, broken = 0;
  for (int index = 0; index < count; index++) {
    bool is_wanted = argc == 1;
    for (int word = 1; word < argc; word++) is_wanted |= !strcmp(argv[word], corners[index].name);
    if (!is_wanted) continue;
    ran++;
    broken += !run(corners[index]);
  }
  printf("total: %d corners, %d broken\n", ran, broken);
  return broken != 0;
}
