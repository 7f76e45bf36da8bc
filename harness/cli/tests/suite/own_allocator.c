// An allocator for a program to bring. The C library's `free` would abort on its blocks.
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

static char heap[1 << 28];
static atomic_size_t used;

void* memalign(size_t alignment, size_t bytes) {
  alignment = alignment < 16 ? 16 : alignment;
  const uintptr_t start = (uintptr_t)heap + atomic_fetch_add(&used, bytes + alignment + 16) + 16;
  size_t* block = (size_t*)((start + alignment - 1) & -alignment);
  block[-1] = 0;
  block[-2] = bytes;
  return block;
}

void* malloc(size_t bytes) { return memalign(16, bytes); }

void* calloc(size_t count, size_t bytes) { return memalign(16, count * bytes); }

int posix_memalign(void** block, size_t alignment, size_t bytes) {
  *block = memalign(alignment, bytes);
  return 0;
}

void* realloc(void* old, size_t bytes) {
  const size_t had = old ? ((size_t*)old)[-2] : 0;
  return memcpy(memalign(16, bytes), old ? old : "", had < bytes ? had : bytes);
}

void free(void* block) { (void)block; }
