// The waits and tests of the reference's NVSHMEM.
#pragma once

#include "shmem_core.h"

enum {
  NVSHMEM_CMP_EQ,
  NVSHMEM_CMP_NE,
  NVSHMEM_CMP_GT,
  NVSHMEM_CMP_LE,
  NVSHMEM_CMP_LT,
  NVSHMEM_CMP_GE
};

namespace reference::shmem {

// Reads a variable of up to 8 bytes, as part of its aligned word.
template <typename T>
DEVICE T load(const T* variable) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(variable);
  const uint64_t* word = reinterpret_cast<const uint64_t*>(address - address % 8);
  PLANTED(comm(), relaxedWait, return valueOf<T>(device::loadRelaxed(word) >> address % 8 * 8));
  return valueOf<T>(device::loadAcquire(word) >> address % 8 * 8);
}

template <typename T>
DEVICE bool compare(T seen, int comparison, T value) {
  bool isLess = seen < value;
  PLANTED(comm(), unsignedCompare, isLess = bitsOf(seen) < bitsOf(value));
  PLANTED(comm(), looseCompare, if (seen == value) return true);
  if (comparison == NVSHMEM_CMP_EQ || comparison == NVSHMEM_CMP_NE) {
    return (seen == value) == (comparison == NVSHMEM_CMP_EQ);
  }
  if (comparison == NVSHMEM_CMP_LT || comparison == NVSHMEM_CMP_GE) {
    return isLess == (comparison == NVSHMEM_CMP_LT);
  }
  return (isLess || seen == value) == (comparison == NVSHMEM_CMP_LE);
}

// The variables of a wait or a test, less those whose status is not 0, and what each must satisfy.
template <typename T>
struct Conditions {
  const T* variables;
  size_t count;
  const int* status;
  int comparison;
  T value;
  const T* values;  // If not null, one for each variable, in place of `value`.

  DEVICE bool includes(size_t i) const {
    PLANTED(comm(), ignoreMask, return true);
    return !status || status[i] == 0;
  }

  DEVICE bool holds(size_t i) const {
    PLANTED(comm(), firstValue,
            if (values) return compare(load(variables + i), comparison, *values));
    return compare(load(variables + i), comparison, values ? values[i] : value);
  }

  DEVICE int all() const {
    for (size_t i = 0; i < count; i++) {
      if (includes(i) && !holds(i)) return 0;
    }
    return 1;
  }

  // The index of one that holds, or SIZE_MAX.
  DEVICE size_t any() const {
    for (size_t i = 0; i < count; i++) {
      if (includes(i) && holds(i)) return i;
    }
    return SIZE_MAX;
  }

  // Lists those that hold, and counts them.
  DEVICE size_t some(size_t* indices) const {
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
      if (includes(i) && holds(i)) indices[found++] = i;
    }
    return found;
  }

  DEVICE void awaitAll() const {
    PLANTED(comm(), noopWait, return );
    Deadline(comm()).await([&] { return all(); });
  }

  // With no variable to wait for, it returns at once.
  DEVICE const Conditions& awaitOne() const {
    PLANTED(comm(), noopWait, return *this);
    bool isEmpty = true;
    for (size_t i = 0; i < count; i++) isEmpty &= !includes(i);
    Deadline(comm()).await([&] { return isEmpty || any() != SIZE_MAX; });
    return *this;
  }
};

}  // namespace reference::shmem
