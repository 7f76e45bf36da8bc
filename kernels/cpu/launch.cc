// The interpreter, compiled for the CPU against the reference's header.
#include "launch.h"
#include "../interpreter/whole.cu"

extern "C" void gin_run_script_on_cpu(const KernelComm* kernelComm, const Launch* launch,
                                      uint32_t threads) noexcept {
  launchOnCpu(gin_run_script, *kernelComm, *launch, threads);
}

extern "C" const char* gin_handler_of(const Step* step) noexcept {
#define NAME(name) #name,
  static const char* const names[] = {EACH_HANDLER(NAME)};
  return names[int(handlerOf(*step))];
}
