//! `gin-tests`, with the suite's own cases.

fn main() -> std::process::ExitCode {
    gin_tests::main(gin_tests::cases::all(), gin_tests::TARGETS)
}
