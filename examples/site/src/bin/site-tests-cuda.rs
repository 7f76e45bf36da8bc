fn main() -> std::process::ExitCode {
    gin_tests::GpuRuntime::CUDA.main(site_tests::cases(), gin_tests::TARGETS)
}
