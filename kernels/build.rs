//! Compiles the kernel for the CPU, generates Rust's view of the shared structs, and lists the
//! sources that are compiled for a GPU at run time.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for folder in ["abi", "cpu", "device", "heap", "interpreter", "nccl", "probe", "reference"] {
        println!("cargo::rerun-if-changed={folder}");
    }
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .opt_level(2)
        .flag("-fno-strict-aliasing")
        .flag("-Wno-missing-field-initializers")
        .include("reference")
        .files(["cpu/launch.cc", "cpu/threads.cc"])
        .compile("gin_cpu_kernels");
    generate_bindings(&out.join("abi.rs"))?;
    list_sources(&out.join("sources.rs"))
}

fn generate_bindings(to: &Path) -> Result<(), Box<dyn Error>> {
    bindgen::builder()
        .headers([
            "abi/script.h",
            "abi/resources.h",
            "abi/heap.h",
            "abi/shmem.h",
            "abi/probe.h",
            "reference/layout.h",
            "abi/kernel_comm.h",
        ])
        .clang_args(["-x", "c++", "-std=c++17"])
        .allowlist_file(".*(abi|reference)/[a-z_]+\\.h")
        .default_enum_style(bindgen::EnumVariation::Rust { non_exhaustive: false })
        .derive_default(true)
        .derive_partialeq(true)
        .derive_eq(true)
        .formatter(bindgen::Formatter::None)
        .generate()?
        .write_to_file(to)?;
    Ok(())
}

fn list_sources(to: &Path) -> Result<(), Box<dyn Error>> {
    let mut entries = Vec::new();
    for folder in ["abi", "device", "heap", "interpreter", "nccl", "probe", "reference"] {
        for file in fs::read_dir(folder)? {
            let path = file?.path();
            entries.push(format!("({path:?}, include_str!({:?}))", path.canonicalize()?));
        }
    }
    entries.sort();
    Ok(fs::write(to, format!("&[{}]", entries.join(",")))?)
}
