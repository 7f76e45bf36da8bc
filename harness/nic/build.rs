//! Generates the layouts from rdma-core's headers and the list of exported functions, and compiles the
//! LTTng-UST provider if it is wanted.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

/// Rust has no struct that is both packed and aligned, as the control segment is.
const HEADER: &str = "#include <infiniband/mlx5dv.h>
#define AT(field) offsetof(struct mlx5_wqe_ctrl_seg, field)
enum { CONTROL_FM_CE_SE = AT(fm_ce_se), CONTROL_IMM = AT(imm) };";

/// Exported with no symbol version, which serves a program that asks for any. rdma-core's own tools
/// call it, under a private version that changes with its releases.
const UNVERSIONED: &str = "ibv_query_gid_type";

fn main() -> Result<(), Box<dyn Error>> {
    #[cfg(feature = "lttng")]
    {
        const FOLDER: &str = "src/trace/lttng";
        println!("cargo::rerun-if-changed={FOLDER}");
        cc::Build::new()
            .file(format!("{FOLDER}/provider.c"))
            .include(FOLDER)
            .compile("gin_tests_provider");
        println!("cargo::rustc-link-lib=lttng-ust");
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed=src/verbs/exports.map");
    let map = fs::read_to_string("src/verbs/exports.map")?;
    let names: Vec<_> = map.split_whitespace().filter_map(|word| word.strip_suffix(';')).collect();
    let names: Vec<_> = names.into_iter().filter(|name| !name.contains(['}', '*'])).collect();
    let exports = format!(
        "/// Defines every function of `exports.map`. Only `gin-tests-verbs` uses it.
        #[macro_export]
        macro_rules! define_exports {{ () => {{ $crate::define_functions!({} {UNVERSIONED}); }} }}",
        names.join(" ")
    );
    fs::write(out.join("exports.rs"), exports)?;

    println!("cargo::rustc-check-cfg=cfg(rdma_core)");
    let bindings = bindgen::builder()
        .header_contents("rdma.h", HEADER)
        .allowlist_var("CONTROL_.*")
        .blocklist_type("mlx5_wqe_ctrl_seg")
        .allowlist_file(".*/infiniband/(verbs|mlx5dv)\\.h")
        .allowlist_var("IB_UVERBS_ACCESS_.*")
        .allowlist_type("ib_uverbs_query_port_flags")
        .prepend_enum_name(false)
        .derive_default(true)
        .generate_comments(false)
        .formatter(bindgen::Formatter::None)
        .generate();
    match bindings {
        Ok(bindings) => {
            bindings.write_to_file(out.join("sys.rs"))?;
            println!("cargo::rustc-cfg=rdma_core");
        }
        // The rest of the suite needs no such headers, and must still build.
        Err(error) => {
            println!("cargo::rerun-if-changed=/usr/include/infiniband");
            let error = error.to_string().replace('\n', " ");
            println!("cargo::warning=--nic soft-ib is left out; it needs libibverbs-dev: {error}");
        }
    }
    Ok(())
}
