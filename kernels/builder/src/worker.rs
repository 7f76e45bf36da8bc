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

/// Links `executable` as a worker for GPUs. Beside the soft NIC, the library then finds there a
/// `gethostname` that can put it on a virtual node.
pub fn link_as_worker(executable: &str) {
    export_nic_tables(executable);
    let flags = "--undefined=gin_tests_gethostname,--defsym=gethostname=gin_tests_gethostname";
    println!(
        "cargo::rustc-link-arg-bin={executable}=-Wl,{flags},--export-dynamic-symbol=gethostname"
    );
}
