//! Linker flags that only an executable can ask for.

const PLUGIN_TABLES: [&str; 4] =
    ["ncclRmaPlugin_v14", "ncclGinPlugin_v12", "ncclGinPlugin_v11", "ncclNetPlugin_v11"];

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var_os("CARGO_FEATURE_LTTNG").is_some() {
        // Otherwise the linker drops the table of tracepoints, and traces are silently empty.
        println!("cargo::rustc-link-arg=-Wl,-z,nostart-stop-gc");
    }
    // The library looks its plugin up in the worker itself.
    for executable in ["gin-tests-cuda", "gin-tests-hip", "gin-tests-plugin"] {
        for table in PLUGIN_TABLES {
            println!(
                "cargo::rustc-link-arg-bin={executable}=-Wl,--undefined={table},--export-dynamic-symbol={table}"
            );
        }
    }
    let exports = format!("{}/plugin.map", std::env::var("OUT_DIR").unwrap_or_default());
    std::fs::write(&exports, format!("{{ global: {}; local: *; }};", PLUGIN_TABLES.join("; ")))?;
    // NCCL unloads a plugin between communicators, which must not take the NIC's state with it.
    for flag in [
        "-shared".into(),
        "-Wl,-z,nodelete,-Bsymbolic".into(),
        format!("-Wl,--version-script={exports}"),
    ] {
        println!("cargo::rustc-link-arg-bin=gin-tests-plugin={flag}");
    }
    Ok(())
}
