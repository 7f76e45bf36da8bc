//! The worker for NVIDIA GPUs.

fn main() -> std::process::ExitCode {
    gin_tests::gpu_worker::Runtime { gpus: gin_cuda::gpus, open: gin_cuda::open }.main()
}
