//! The worker for AMD GPUs.

fn main() -> std::process::ExitCode {
    gin_tests::worker::GpuRuntime { gpus: gin_hip::gpus, open: gin_hip::open }.main()
}
