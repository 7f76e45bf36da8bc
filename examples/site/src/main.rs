fn main() -> std::process::ExitCode {
    gin_tests::main(site_tests::cases(), gin_tests::TARGETS)
}
