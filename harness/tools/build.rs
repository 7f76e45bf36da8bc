//! Builds the kernels that lie beside the Rust files.

fn main() -> anyhow::Result<()> {
    gin_kernel_build::build("src")
}
