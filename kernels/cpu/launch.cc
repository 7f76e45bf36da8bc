// The interpreter, compiled for the CPU against the reference's header.
#include "launch.h"
#include "../interpreter/whole.cu"

extern "C" void gin_run_script_on_cpu(const KernelComm* kernelComm, const Launch* launch,
                                      uint32_t threads) noexcept {
  launchOnCpu(gin_kernel, *kernelComm, *launch, threads);
}

extern "C" uint32_t gin_family_of(const Step* step) noexcept { return uint32_t(familyOf(*step)); }

// Null after the last.
extern "C" const char* gin_family_name(uint32_t family) noexcept {
#define NAME(name) #name,
  static const char* const names[] = {EACH_FAMILY(NAME) nullptr};
  return names[family];
}
