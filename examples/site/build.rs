fn main() -> anyhow::Result<()> {
    gin_kernel_build::link_as_worker("site-tests-cuda");
    gin_kernel_build::build("src")
}
