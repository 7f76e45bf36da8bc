// The host's side. Memory is named by its offset in one allocation of the symmetric heap.

static int rank, failures;
static char* heap;
static int* queuePairs;
static const char* point = "";

#define CHECK(call)                                                    \
  do {                                                                 \
    if (int code = (call)) {                                           \
      fprintf(stderr, "rank %d: %s returned %d\n", rank, #call, code); \
      MPI_Abort(MPI_COMM_WORLD, 2);                                    \
    }                                                                  \
  } while (false)

static void start(int ranks, size_t heapBytes, size_t alignment) {
  int size, gpus;
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (size != ranks) {
    fprintf(stderr, "this program is for %d ranks\n", ranks);
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  CHECK(cudaGetDeviceCount(&gpus));
  CHECK(cudaSetDevice(rank % gpus));
  static nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
  nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  if (rank == 0) CHECK(nvshmemx_get_uniqueid(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  CHECK(nvshmemx_set_attr_uniqueid_args(rank, ranks, &id, &attributes));
  CHECK(nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes));
  // If the case's settings let the heap grow in small parts, this gives it edges between them.
  std::vector<void*> parts(heapBytes / alignment + 2);
  for (void*& part : parts) part = nvshmem_malloc(alignment);
  for (void* part : parts) nvshmem_free(part);
  heap = static_cast<char*>(nvshmem_align(alignment, heapBytes));
  CHECK(heap == nullptr);
}

static int conclude() {
  int all;
  MPI_Allreduce(&failures, &all, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf(all == 0 ? "as expected\n" : "%d checks failed\n", all);
  nvshmem_free(heap);
  nvshmem_finalize();
  MPI_Finalize();
  return all != 0;
}

using Bytes = std::vector<uint8_t>;

// As `patternWord`, which is for kernels.
static uint64_t hashed(uint64_t key, uint64_t index) {
  uint64_t x = key + index * 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

// What `author` has in an allocation in some round, from `origin` on.
inline Content pattern(uint64_t author, uint64_t allocation, uint64_t round, uint64_t origin) {
  return {hashed(hashed(hashed(kSeed, author), allocation), round), origin, false};
}

inline Bytes bytesOf(Content content, size_t count) {
  Bytes bytes(count);
  for (size_t i = 0, at = content.origin; i < count; i++, at++) {
    bytes[i] = hashed(content.key, at / 8) >> at % 8 * 8;
  }
  return bytes;
}

// The first `count` bytes of `words`.
inline Bytes bytesOf(std::vector<uint32_t> words, size_t count) {
  const uint8_t* const first = reinterpret_cast<const uint8_t*>(words.data());
  return Bytes(first, first + count);
}

inline Bytes complement(Bytes bytes) {
  for (uint8_t& byte : bytes) byte = ~byte;
  return bytes;
}

inline void upload(size_t offset, const Bytes& bytes) {
  CHECK(cudaMemcpy(heap + offset, bytes.data(), bytes.size(), cudaMemcpyHostToDevice));
  CHECK(cudaDeviceSynchronize());
}

// A range of the heap, and what it should hold. With no bytes, it may hold anything.
struct Layer {
  size_t offset, count;
  Bytes bytes;
};

// The first layer is a whole allocation, and later ones hide it.
inline void compare(const char* name, const std::vector<Layer>& layers) {
  const size_t first = layers[0].offset;
  Bytes seen(layers[0].count);
  CHECK(cudaMemcpy(seen.data(), heap + first, seen.size(), cudaMemcpyDeviceToHost));
  Bytes expected = seen;
  for (const Layer& layer : layers) {
    const uint8_t* from = layer.bytes.empty() ? &seen[layer.offset - first] : layer.bytes.data();
    std::copy(from, from + layer.count, &expected[layer.offset - first]);
  }
  const size_t at = std::mismatch(seen.begin(), seen.end(), expected.begin()).first - seen.begin();
  if (at == seen.size()) return;
  printf("rank %d %s: from the host, byte %zu of the allocation of %s is %#x, expected %#x\n", rank,
         point, at, name, seen[at], expected[at]);
  failures++;
}

// One argument of a kernel, and the result that it should have.
struct Given {
  const char* name;
  Step step;
  uint64_t expected;
};

inline Given number(const char* name, uint64_t value) {
  Given given{name, {Code::Argument}};
  given.step.value = value;
  return given;
}

inline Given answer(const char* name, uint64_t expected) {
  return {name, {Code::Argument}, expected};
}

inline Given peer(const char* name, int pe) {
  Given given{name, {Code::Peer}};
  given.step.peer = pe;
  return given;
}

// `value` is that of flags.
inline Given range(const char* name, size_t offset, size_t bytes, Content content = {},
                   uint64_t value = 0) {
  Given given = number(name, value);
  given.step.dst = {reinterpret_cast<uint64_t>(heap), offset};
  given.step.bytes = bytes;
  given.step.content = content;
  return given;
}

template <typename T>
static T* onDevice(const std::vector<T>& values) {
  T* copy;
  CHECK(cudaMalloc(&copy, sizeof(T) * values.size()));
  CHECK(cudaMemcpy(copy, values.data(), sizeof(T) * values.size(), cudaMemcpyHostToDevice));
  return copy;
}

// Each block has its own arguments. A range that a kernel checks gives its count of wrong bytes.
inline void run(void (*kernel)(ShmemComm, Launch), uint32_t threads,
                const std::vector<std::vector<Given>>& blocks) {
  Launch launch{};
  std::vector<Given> all;
  std::vector<Step> steps;
  for (const std::vector<Given>& block : blocks) {
    for (const Given& given : block) all.push_back(given), steps.push_back(given.step);
    launch.starts[++launch.blocks] = steps.size();
  }
  std::vector<Outcome> outcomes(steps.size());
  launch.steps = onDevice(steps);
  launch.outcomes = onDevice(outcomes);
  launch.notes = onDevice(std::vector<Note>(launch.blocks));
  launch.finishedBlocks = onDevice(std::vector<uint64_t>(1));
  kernel<<<launch.blocks, threads>>>(ShmemComm{}, launch);
  CHECK(cudaGetLastError());
  CHECK(cudaMemcpy(outcomes.data(), launch.outcomes, sizeof(Outcome) * outcomes.size(),
                   cudaMemcpyDeviceToHost));
  for (size_t i = 0; i < all.size(); i++) {
    if (outcomes[i].value == all[i].expected) continue;
    const char* const what = all[i].step.bytes > 0 ? "the count of wrong bytes in " : "";
    printf("rank %d %s: in the kernel, %s%s is %lu, expected %lu\n", rank, point, what, all[i].name,
           outcomes[i].value, all[i].expected);
    failures++;
  }
}
