// Registering memory, and what becomes of its pages afterwards.

#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

static void note_registration(void* start, size_t bytes, int access) {
  note_made(ibv_reg_mr(pd, start, bytes, access));
}

CORNER(remote_writes_without_local_writes) {
  note_registration(new_pages(PAGE), PAGE, IBV_ACCESS_REMOTE_WRITE);
  note_registration(new_pages(PAGE), PAGE, IBV_ACCESS_REMOTE_ATOMIC);
  note_registration(new_pages(PAGE), PAGE, IBV_ACCESS_REMOTE_READ);
}

CORNER(region_with_an_unknown_flag) { note_registration(new_pages(PAGE), PAGE, 1 << 15); }

CORNER(region_with_an_unknown_optional_flag) { note_registration(new_pages(PAGE), PAGE, 1 << 25); }

CORNER(region_with_a_flag_above_the_optional_ones) {
  note_registration(new_pages(PAGE), PAGE, 1 << 30);
}

CORNER(region_of_no_bytes) { note_registration(new_pages(PAGE), 0, ALL_ACCESS); }

CORNER(region_at_null) { note_registration(NULL, PAGE, 0); }

CORNER(region_that_wraps_around) { note_registration(new_pages(PAGE), SIZE_MAX, 0); }

CORNER(region_with_a_hole) {
  uint8_t* pages = new_pages(5 * PAGE);
  NEED(!munmap(pages + 2 * PAGE, PAGE));
  note_registration(pages, 5 * PAGE, 0);
}

static uint8_t* with_middle_page(int protection) {
  uint8_t* pages = new_pages(5 * PAGE);
  NEED(!mprotect(pages + 2 * PAGE, PAGE, protection));
  return pages;
}

CORNER(region_with_an_unreadable_page) {
  note_registration(with_middle_page(PROT_NONE), 5 * PAGE, ALL_ACCESS);
}

CORNER(region_with_a_read_only_page) {
  note_registration(with_middle_page(PROT_READ), 5 * PAGE, IBV_ACCESS_LOCAL_WRITE);
}

CORNER(region_of_constants) {
  static const char constant[] = "never written";
  note_registration((void*)constant, sizeof constant, IBV_ACCESS_REMOTE_READ);
}

CORNER(region_of_constants_for_windows) {
  static const char constant[] = "never written";
  note_registration((void*)constant, sizeof constant, IBV_ACCESS_MW_BIND);
}

static uint8_t* map_file(int file, void* at, size_t bytes) {
  void* pages = mmap(at, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | (at ? MAP_FIXED : 0), file, 0);
  NEED(pages != MAP_FAILED);
  return pages;
}

static int file_of_one_page(void) {
  const int file = memfd_create("corner", 0);
  NEED(file >= 0 && !ftruncate(file, PAGE));
  return file;
}

CORNER(region_past_the_end_of_its_file) {
  uint8_t* pages = new_pages(3 * PAGE);
  note_registration(map_file(file_of_one_page(), pages, 2 * PAGE), 3 * PAGE, ALL_ACCESS);
}

CORNER(iova_at_another_offset_in_its_page) {
  note_made(ibv_reg_mr_iova(pd, new_pages(PAGE) + 64, 64, 0x10000, ALL_ACCESS));
}

CORNER(iova_names_the_region) {
  Buffer to = buffer_of(ibv_reg_mr_iova(pd, new_pages(PAGE) + 64, 64, 0x10040, ALL_ACCESS));
  const Buffer by_pointer = to;
  to.address = 0x10040;
  const Pair pair = new_pair();
  note_request(pair.near, write_of(source(8), part(to, 16, 8)));
  note_request(pair.near, write_of(source(8), by_pointer));
  note_bytes(to);
}

CORNER(dma_buf_of_a_closed_descriptor) {
  const int closed = file_of_one_page() + 100;
  note_made(ibv_reg_dmabuf_mr(pd, 0, PAGE, (uintptr_t)new_pages(PAGE), closed, ALL_ACCESS));
}

CORNER(regions_that_overlap) {
  const Buffer first = target(64), second = buffer_of(ibv_reg_mr(pd, first.bytes, 64, ALL_ACCESS));
  note(first.rkey == second.rkey ? "one key" : "two keys");
  note_status(ibv_dereg_mr(first.mr));
  note_request(new_pair().near, write_of(source(64), second));
  note_bytes(second);
}

CORNER(unmapping_before_deregistering) {
  const Buffer buffer = target(PAGE);
  NEED(!munmap(buffer.bytes, PAGE));
  note_status(ibv_dereg_mr(buffer.mr));
}

CORNER(write_beside_an_unmapped_page) {
  const Pair pair = new_pair();
  const Buffer from = source(8), to = target(2 * PAGE);
  NEED(!munmap(to.bytes + PAGE, PAGE));
  note_request(pair.near, write_of(from, to));
  note_bytes(part(to, 0, PAGE));
}

CORNER(write_after_munmap) {
  const Pair pair = new_pair();
  const Buffer from = source(8), to = target(PAGE);
  NEED(!munmap(to.bytes, PAGE));
  note_request(pair.near, write_of(from, to));
}

CORNER(write_after_mprotect) {
  const Buffer to = target(PAGE);
  NEED(!mprotect(to.bytes, PAGE, PROT_READ));
  note_request(new_pair().near, write_of(source(8), to));
  note_bytes(to);
}

CORNER(write_after_mprotect_and_back) {
  const Buffer to = target(PAGE);
  NEED(!mprotect(to.bytes, PAGE, PROT_NONE) && !mprotect(to.bytes, PAGE, PROT_READ | PROT_WRITE));
  note_request(new_pair().near, write_of(source(8), to));
  note_bytes(to);
}

// These note only the new pages. Whether the write completes is the matter of write_after_munmap.
static void note_new_pages(Pair pair, Buffer from, Buffer to) {
  post(pair.near, write_of(from, to));
  NEED(await_completion(pair.near->send_cq, PATIENTLY, &(struct ibv_wc){0}));
  note_bytes(part(to, 0, from.length));
}

CORNER(write_after_a_remap) {
  const Buffer to = target(PAGE);
  map_file(file_of_one_page(), to.bytes, PAGE);
  note_new_pages(new_pair(), source(8), to);
}

CORNER(write_after_mremap_onto_the_region) {
  const Buffer to = target(PAGE);
  NEED(mremap(new_pages(PAGE), PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, to.bytes) == to.bytes);
  note_new_pages(new_pair(), source(8), to);
}

CORNER(write_after_discarding_the_pages) {
  const Buffer to = target(PAGE);
  NEED(!madvise(to.bytes, PAGE, MADV_DONTNEED));
  note_new_pages(new_pair(), source(8), to);
}

CORNER(write_after_free_and_malloc) {
  enum { LARGE = 64 << 20 };
  const Pair pair = new_pair();
  const Buffer from = source(8), to = buffer_of(ibv_reg_mr(pd, malloc(LARGE), PAGE, ALL_ACCESS));
  free(to.bytes);
  NEED((uintptr_t)calloc(1, LARGE) == to.address);
  note_new_pages(pair, from, to);
}

CORNER(write_after_the_heap_has_shrunk_and_grown) {
  enum { LARGE = 4 << 20 };
  const Pair pair = new_pair();
  const Buffer from = source(8);
  NEED(mallopt(M_MMAP_MAX, 0));
  // What registering allocates goes here, and not above the block, where it would hold the heap up.
  void* volatile room = malloc(LARGE);
  uint8_t* block = malloc(LARGE);
  free(room);
  const Buffer to = buffer_of(ibv_reg_mr(pd, block + LARGE / 2, PAGE, ALL_ACCESS));
  free(block);
  NEED((uintptr_t)sbrk(0) < to.address && calloc(2, LARGE) && (uintptr_t)sbrk(0) > to.address);
  note_new_pages(pair, from, to);
}

// Caches of regions rely on this.
CORNER(write_after_free_and_malloc_in_a_heap_that_keeps_its_pages) {
  enum { LARGE = 4 << 20 };
  const Pair pair = new_pair();
  const Buffer from = source(8);
  NEED(mallopt(M_MMAP_MAX, 0) && mallopt(M_TRIM_THRESHOLD, -1));
  uint8_t* block = malloc(LARGE);
  const Buffer to = buffer_of(ibv_reg_mr(pd, block + LARGE / 2, PAGE, ALL_ACCESS));
  free(block);
  NEED(to.address - (uintptr_t)calloc(1, LARGE) < LARGE - PAGE);
  note_request(pair.near, write_of(from, to));
  note_bytes(to);
}

CORNER(write_after_mapping_the_same_pages_again) {
  const int file = file_of_one_page();
  const Buffer to = buffer_of(ibv_reg_mr(pd, map_file(file, NULL, PAGE), PAGE, ALL_ACCESS));
  map_file(file, to.bytes, PAGE);
  note_request(new_pair().near, write_of(source(8), to));
  note_bytes(to);
}

static bool child_succeeds(bool (*body)(void)) {
  const pid_t child = fork();
  if (child == 0) _exit(!body());
  int status;
  NEED(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
  return status == 0;
}

static bool nothing(void) { return true; }

CORNER(parent_goes_on_after_a_fork) {
  const Pair pair = new_pair();
  const Buffer from = source(64), to = target(64);
  NEED(child_succeeds(nothing));
  note_request(pair.near, write_of(from, to));
  note_bytes(to);
}

static bool opens_the_device(void) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  return devices && devices[0] && ibv_open_device(devices[0]);
}

CORNER(child_opens_the_device) { note_status(!child_succeeds(opens_the_device)); }

static bool uses_the_parents_context(void) { return ibv_alloc_pd(context); }

CORNER(child_uses_its_parents_context) { note_status(!child_succeeds(uses_the_parents_context)); }
