//! Linking a worker for GPUs.

/// NCCL's plugin tables, and the one in which `gin-tests-verbs` finds the adapter.
pub const NIC_TABLES: [&str; 6] = [
    "ncclRmaPlugin_v14",
    "ncclGinPlugin_v13",
    "ncclGinPlugin_v12",
    "ncclGinPlugin_v11",
    "ncclNetPlugin_v11",
    "gin_tests_verbs",
];

/// Lets the library find the soft NIC in `executable`, which is one of this crate's. Only the build
/// script of an executable's own crate can ask the linker for that.
pub fn export_nic_tables(executable: &str) {
    for table in NIC_TABLES {
        let flags = format!("-Wl,--undefined={table},--export-dynamic-symbol={table}");
        println!("cargo::rustc-link-arg-bin={executable}={flags}");
    }
}
