fn main() -> anyhow::Result<()> {
    gin_kernel_build::export_nic_tables("site-tests-cuda");
    gin_kernel_build::build("src")
}
