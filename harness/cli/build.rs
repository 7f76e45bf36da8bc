//! Linker flags that only an executable can ask for.

use gin_kernel_build::{NIC_TABLES, export_nic_tables, link_as_worker};

/// The table through which `exec` learns of communicators.
const PROFILER: &str = "ncclProfiler_v5";
/// What `gin-tests-node` answers for.
const NODE_FUNCTIONS: [&str; 7] = [
    "uname",
    "gethostname",
    "__gethostname_chk",
    "gethostbyname",
    "getaddrinfo",
    "MPI_Get_processor_name",
    "MPI_Comm_split_type",
];
/// What `gin-tests-probe` stands before, and the functions that the CUDA driver and the NIC call.
const PROBE_FUNCTIONS: [&str; 8] = [
    "ncclComm*",
    "ncclDevComm*",
    "ncclGroup*",
    "MPI_*",
    "_exit",
    "_Exit",
    "InitializeInjection",
    "ginTestsCallAtExit",
];
const VERBS_EXPORTS: &str = "../nic/src/verbs/exports.map";

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed={VERBS_EXPORTS}");
    if std::env::var_os("CARGO_FEATURE_LTTNG").is_some() {
        // Otherwise the linker drops the table of tracepoints, and traces are silently empty.
        println!("cargo::rustc-link-arg=-Wl,-z,nostart-stop-gc");
    }
    link_as_worker("gin-tests-cuda");
    ["gin-tests-hip", "gin-tests-plugin"].into_iter().for_each(export_nic_tables);
    println!("cargo::rustc-link-arg-bin=gin-tests-plugin=-Wl,--undefined={PROFILER}");
    let of_plugin = [&NIC_TABLES[..], &[PROFILER]].concat();
    for (library, names) in [
        ("gin-tests-plugin", &of_plugin[..]),
        ("gin-tests-node", &NODE_FUNCTIONS),
        ("gin-tests-probe", &PROBE_FUNCTIONS),
    ] {
        let exports = format!("{}/{library}.map", std::env::var("OUT_DIR").unwrap_or_default());
        std::fs::write(&exports, format!("{{ global: {}; local: *; }};", names.join("; ")))?;
        link_as_library(library, &exports);
    }
    link_as_library("gin-tests-verbs", &std::path::absolute(VERBS_EXPORTS)?.to_string_lossy());
    // Its script cannot hide the rest, because `dlopen` has to be exported with no version.
    println!("cargo::rustc-link-arg-bin=gin-tests-verbs=-Wl,--exclude-libs,ALL");
    // These hold no C++, but the linker keeps one reference from that of other crates. Preloaded, it
    // would give the system's libstdc++ to a program that brings a newer one, as conda's do.
    for library in ["gin-tests-node", "gin-tests-probe", "gin-tests-verbs"] {
        println!("cargo::rustc-link-arg-bin={library}=-Wl,--defsym=__gxx_personality_v0=0");
    }
    Ok(())
}

/// NCCL unloads libraries between communicators, which must not take the NIC's state with them.
fn link_as_library(executable: &str, exports: &str) {
    for flag in
        ["-shared", "-Wl,-z,nodelete,-Bsymbolic", &format!("-Wl,--version-script={exports}")]
    {
        println!("cargo::rustc-link-arg-bin={executable}={flag}");
    }
}
