// The script kernel, compiled for the CPU against the reference's header.
#include "../device/script.cu"

extern "C" void gin_run_script_on_cpu(const KernelComm* kernelComm, const Launch* launch,
                                      uint32_t threads) noexcept {
  auto body = [=] { gin_run_script(*kernelComm, *launch); };
  auto call = [](void* closure) { (*static_cast<decltype(body)*>(closure))(); };
  device::runGrid(launch->blocks + 1, threads, call, &body);
}
