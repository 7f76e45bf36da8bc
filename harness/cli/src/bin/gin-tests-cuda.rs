//! The worker for NVIDIA GPUs.

fn main() -> std::process::ExitCode {
    gin_tests::worker::GpuRuntime { gpus: gin_cuda::gpus, open: gin_cuda::open }.main()
}
