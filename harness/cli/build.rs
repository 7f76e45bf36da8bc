//! Linker flags that only an executable can ask for.

fn main() {
    if std::env::var_os("CARGO_FEATURE_LTTNG").is_some() {
        // Otherwise the linker drops the table of tracepoints, and traces are silently empty.
        println!("cargo::rustc-link-arg=-Wl,-z,nostart-stop-gc");
    }
    // NCCL looks its plugin up in the CUDA worker itself.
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
