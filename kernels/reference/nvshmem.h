// The reference's part of NVSHMEM's device API, under NVSHMEM's names. The calls of warps and
// blocks are made here too, with those of threads. nvshmemx.h has the other extensions.
#pragma once

#include "shmem_core.h"
#include "shmem_teams.h"
#include "shmem_waits.h"

// The release whose API it offers.
#define NVSHMEM_VENDOR_VERSION 30901

// clang-format off
#define SHMEM_EACH_TYPE(X) X(uint8, uint8_t) X(char, char) X(uint16, uint16_t) X(int16, int16_t) \
  SHMEM_EACH_ATOMIC_TYPE(X) X(int64, int64_t) X(float, float) X(double, double)
#define SHMEM_EACH_ATOMIC_TYPE(X) X(uint32, uint32_t) X(int32, int32_t) X(uint64, uint64_t) X(ulong, unsigned long)

// Defines a call for a thread, a warp and a block. `DEFINE` gets each name, who calls, and the rest.
#define SHMEM_BY_EACH(DEFINE, PREFIX, NAME, ...)             \
  DEFINE(PREFIX##NAME, Coop::Thread, __VA_ARGS__)            \
  DEFINE(nvshmemx_##NAME##_warp, Coop::Warp, __VA_ARGS__)    \
  DEFINE(nvshmemx_##NAME##_block, Coop::Block, __VA_ARGS__)

// The same, blocking and not.
#define SHMEM_EACH_FORM(DEFINE, PREFIX, NAME, ...)           \
  SHMEM_BY_EACH(DEFINE, PREFIX, NAME, true, __VA_ARGS__)     \
  SHMEM_BY_EACH(DEFINE, PREFIX, NAME##_nbi, false, __VA_ARGS__)

// In these, `QP` is the parameter for a queue pair. The calls that have none get its default.
#define SHMEM_PUT(NAME, BY, BLOCKS, T, WIDTH, QP)                                              \
  DEVICE void NAME(T* dest, const T* source, size_t count, int pe, QP) {                       \
    reference::shmem::move(BY, {Request::Put, dest, source, count * WIDTH, pe, qp, BLOCKS, {}}); \
  }
#define SHMEM_GET(NAME, BY, BLOCKS, T, WIDTH, QP)                                              \
  DEVICE void NAME(T* dest, const T* source, size_t count, int pe, QP) {                       \
    reference::shmem::move(BY, {Request::Get, source, dest, count * WIDTH, pe, qp, BLOCKS, {}}); \
  }
#define SHMEM_PUT_SIGNAL(NAME, BY, BLOCKS, T, WIDTH, QP)                                       \
  DEVICE void NAME(T* dest, const T* source, size_t count, uint64_t* signal, uint64_t value,   \
                   int op, int pe, QP) {                                                       \
    reference::shmem::move(                                                                    \
        BY, {Request::Put, dest, source, count * WIDTH, pe, qp, BLOCKS, {signal, value, op}}); \
  }
#define SHMEM_SCALARS(PREFIX, T, QP)                                                           \
  DEVICE void PREFIX##_p(T* dest, T value, int pe, QP) {                                       \
    reference::shmem::putScalar(dest, sizeof(T), reference::shmem::bitsOf(value), pe, qp);     \
  }                                                                                            \
  DEVICE T PREFIX##_g(const T* source, int pe, QP) {                                           \
    return reference::shmem::valueOf<T>(reference::shmem::getScalar(source, sizeof(T), pe, qp).value); \
  }
#define SHMEM_NO_QP int qp = NVSHMEMX_QP_DEFAULT

#define SHMEM_TRANSFERS(PREFIX, PUT, GET, T, WIDTH, QP)                 \
  SHMEM_EACH_FORM(SHMEM_PUT, PREFIX, PUT, T, WIDTH, QP)                 \
  SHMEM_EACH_FORM(SHMEM_GET, PREFIX, GET, T, WIDTH, QP)                 \
  SHMEM_EACH_FORM(SHMEM_PUT_SIGNAL, PREFIX, PUT##_signal, T, WIDTH, QP)

#define SHMEM_STRIDED(NAME, BY, REQUEST, T)                                                    \
  DEVICE void NAME(T* dest, const T* source, ptrdiff_t destStride, ptrdiff_t sourceStride,     \
                   size_t count, int pe) {                                                     \
    reference::shmem::moveStrided(BY, REQUEST, dest, source, destStride, sourceStride, count,  \
                                  sizeof(T), pe);                                              \
  }
#define SHMEM_ALL_TO_ALL(NAME, BY, T)                                                          \
  DEVICE int NAME(nvshmem_team_t team, T* dest, const T* source, size_t count) {               \
    return reference::shmem::allToAll(BY, team, dest, source, count * sizeof(T));              \
  }

#define SHMEM_TYPED(NAME, T)                                                 \
  SHMEM_TRANSFERS(nvshmem_, NAME##_put, NAME##_get, T, sizeof(T), SHMEM_NO_QP) \
  SHMEM_SCALARS(nvshmem_##NAME, T, SHMEM_NO_QP)                              \
  SHMEM_BY_EACH(SHMEM_STRIDED, nvshmem_, NAME##_iput, Request::Put, T)       \
  SHMEM_BY_EACH(SHMEM_STRIDED, nvshmem_, NAME##_iget, Request::Get, T)       \
  SHMEM_BY_EACH(SHMEM_ALL_TO_ALL, nvshmem_, NAME##_alltoall, T)
SHMEM_EACH_TYPE(SHMEM_TYPED)

#define SHMEM_SIZED(SIZE, WIDTH) SHMEM_TRANSFERS(nvshmem_, put##SIZE, get##SIZE, void, WIDTH, SHMEM_NO_QP)
SHMEM_SIZED(mem, 1) SHMEM_SIZED(8, 1) SHMEM_SIZED(16, 2) SHMEM_SIZED(32, 4) SHMEM_SIZED(64, 8) SHMEM_SIZED(128, 16)

// The last arguments are the parameters that come before the PE.
#define SHMEM_ATOMIC(RESULT, NAME, T, OP, OPERAND, EXPECTED, ...)                              \
  DEVICE RESULT NAME(__VA_ARGS__, int pe) {                                                    \
    using namespace reference::shmem;                                                          \
    const uint64_t old = atomic(const_cast<T*>(cell), sizeof(T), AtomicOp::OP,                 \
                                !__is_same(RESULT, void), bitsOf<T>(OPERAND),                  \
                                bitsOf<T>(EXPECTED), pe);                                      \
    return static_cast<RESULT>(valueOf<T>(old));                                               \
  }
#define SHMEM_WITH_OPERAND(NAME, T, VERB, OP)                                                  \
  SHMEM_ATOMIC(void, nvshmem_##NAME##_atomic##VERB, T, OP, value, 0, T* cell, T value)         \
  SHMEM_ATOMIC(T, nvshmem_##NAME##_atomic_fetch##VERB, T, OP, value, 0, T* cell, T value)
#define SHMEM_EXCHANGES(NAME, T)                                                               \
  SHMEM_ATOMIC(void, nvshmem_##NAME##_atomic_set, T, Set, value, 0, T* cell, T value)          \
  SHMEM_ATOMIC(T, nvshmem_##NAME##_atomic_swap, T, Set, value, 0, T* cell, T value)            \
  SHMEM_ATOMIC(T, nvshmem_##NAME##_atomic_fetch, T, Add, 0, 0, const T* cell)
#define SHMEM_ATOMICS(NAME, T)                                                                 \
  SHMEM_EXCHANGES(NAME, T)                                                                     \
  SHMEM_WITH_OPERAND(NAME, T, _add, Add) SHMEM_WITH_OPERAND(NAME, T, _and, And)                \
  SHMEM_WITH_OPERAND(NAME, T, _or, Or) SHMEM_WITH_OPERAND(NAME, T, _xor, Xor)                  \
  SHMEM_ATOMIC(void, nvshmem_##NAME##_atomic_inc, T, Increment, 0, 0, T* cell)                 \
  SHMEM_ATOMIC(T, nvshmem_##NAME##_atomic_fetch_inc, T, Increment, 0, 0, T* cell)              \
  SHMEM_ATOMIC(T, nvshmem_##NAME##_atomic_compare_swap, T, CompareSwap, value, expected,       \
               T* cell, T expected, T value)
SHMEM_EACH_ATOMIC_TYPE(SHMEM_ATOMICS) SHMEM_EXCHANGES(float, float) SHMEM_EXCHANGES(double, double)

// `VALUE` is the last parameter, and the rest are the `value` and `values` of its conditions.
#define SHMEM_SETS(NAME, T, SUFFIX, VALUE, ...)                                                \
  DEVICE int nvshmem_##NAME##_test_all##SUFFIX(T* at, size_t n, const int* status, int cmp, VALUE) { \
    return reference::shmem::Conditions<T>{at, n, status, cmp, __VA_ARGS__}.all();             \
  }                                                                                            \
  DEVICE size_t nvshmem_##NAME##_test_any##SUFFIX(T* at, size_t n, const int* status, int cmp, VALUE) { \
    return reference::shmem::Conditions<T>{at, n, status, cmp, __VA_ARGS__}.any();             \
  }                                                                                            \
  DEVICE size_t nvshmem_##NAME##_test_some##SUFFIX(T* at, size_t n, size_t* indices,           \
                                                   const int* status, int cmp, VALUE) {        \
    return reference::shmem::Conditions<T>{at, n, status, cmp, __VA_ARGS__}.some(indices);     \
  }                                                                                            \
  DEVICE void nvshmem_##NAME##_wait_until_all##SUFFIX(T* at, size_t n, const int* status,      \
                                                      int cmp, VALUE) {                        \
    reference::shmem::Conditions<T>{at, n, status, cmp, __VA_ARGS__}.awaitAll();               \
  }                                                                                            \
  DEVICE size_t nvshmem_##NAME##_wait_until_any##SUFFIX(T* at, size_t n, const int* status,    \
                                                        int cmp, VALUE) {                      \
    return reference::shmem::Conditions<T>{at, n, status, cmp, __VA_ARGS__}.awaitOne().any();  \
  }                                                                                            \
  DEVICE size_t nvshmem_##NAME##_wait_until_some##SUFFIX(T* at, size_t n, size_t* indices,     \
                                                         const int* status, int cmp, VALUE) {  \
    return reference::shmem::Conditions<T>{at, n, status, cmp, __VA_ARGS__}.awaitOne().some(indices); \
  }
#define SHMEM_WAITS(NAME, T)                                                                   \
  SHMEM_SETS(NAME, T, , T value, value, nullptr)                                               \
  SHMEM_SETS(NAME, T, _vector, T* values, 0, values)                                           \
  DEVICE int nvshmem_##NAME##_test(T* at, int cmp, T value) {                                  \
    return nvshmem_##NAME##_test_all(at, 1, nullptr, cmp, value);                              \
  }                                                                                            \
  DEVICE void nvshmem_##NAME##_wait_until(T* at, int cmp, T value) {                           \
    nvshmem_##NAME##_wait_until_all(at, 1, nullptr, cmp, value);                               \
  }
SHMEM_EACH_ATOMIC_TYPE(SHMEM_WAITS) SHMEM_WAITS(int64, int64_t) SHMEM_WAITS(short, short) SHMEM_WAITS(ushort, unsigned short)

#define SHMEM_ON_TEAM(NAME, BY, COMPLETES) \
  DEVICE int NAME(nvshmem_team_t team) { return reference::shmem::barrier(BY, team, COMPLETES); }
#define SHMEM_ON_WORLD(NAME, BY, COMPLETES) \
  DEVICE void NAME() { reference::shmem::barrier(BY, NVSHMEM_TEAM_WORLD, COMPLETES); }
SHMEM_BY_EACH(SHMEM_ON_TEAM, nvshmem_, barrier, true)
SHMEM_BY_EACH(SHMEM_ON_TEAM, nvshmem_, team_sync, false)
SHMEM_BY_EACH(SHMEM_ON_WORLD, nvshmem_, barrier_all, true)
SHMEM_BY_EACH(SHMEM_ON_WORLD, nvshmem_, sync_all, false)

DEVICE int nvshmem_my_pe() { return reference::shmem::comm().rank; }
// clang-format on
DEVICE int nvshmem_n_pes() { return reference::shmem::comm().nRanks; }
DEVICE int nvshmem_team_n_pes(nvshmem_team_t team) { return reference::shmem::teamSize(team); }

DEVICE int nvshmem_team_my_pe(nvshmem_team_t team) {
  return reference::shmem::teamPe(team, nvshmem_my_pe());
}

DEVICE int nvshmem_team_translate_pe(nvshmem_team_t from, int pe, nvshmem_team_t to) {
  if (pe < 0 || pe >= nvshmem_team_n_pes(from)) return -1;
  return reference::shmem::teamPe(to, reference::shmem::worldPe(from, pe));
}

DEVICE uint64_t nvshmem_signal_fetch(uint64_t* signal) { return reference::shmem::load(signal); }

DEVICE uint64_t nvshmem_signal_wait_until(uint64_t* signal, int cmp, uint64_t value) {
  nvshmem_uint64_wait_until(signal, cmp, value);
  return nvshmem_signal_fetch(signal);
}

DEVICE void nvshmem_fence() { reference::shmem::fence(Coop::Thread); }
DEVICE void nvshmem_quiet() { reference::shmem::quiet(Coop::Thread); }

// Unlike NVSHMEM's, it returns, and leaves the processes running.
DEVICE void nvshmem_global_exit(int status) { reference::shmem::exit(status); }
