//! The worker for AMD GPUs.

fn main() -> std::process::ExitCode {
    gin_tests::GpuRuntime::HIP.main(gin_tests::cases::all(), gin_tests::TARGETS)
}
