//! The worker for NVIDIA GPUs.

fn main() -> std::process::ExitCode {
    gin_tests::GpuRuntime::CUDA.main(gin_tests::cases::all(), gin_tests::TARGETS)
}
