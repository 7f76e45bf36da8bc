//! NCCL looks its plugin up in the CUDA worker itself, so the worker exports the tables.

fn main() {
    if std::env::var_os("CARGO_FEATURE_CUDA").is_some() {
        for table in
            ["ncclRmaPlugin_v14", "ncclGinPlugin_v12", "ncclGinPlugin_v11", "ncclNetPlugin_v11"]
        {
            println!(
                "cargo::rustc-link-arg-bin=gin-tests-cuda=-Wl,--undefined={table},--export-dynamic-symbol={table}"
            );
        }
    }
}
