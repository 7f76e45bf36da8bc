//! Builds the kernels in a crate's `.cu` files. Call [`build`] from the crate's build script, and
//! `gin_api::include_kernels!` where they are used.
//!
//! Each kernel is compiled for the CPU now. For a GPU it is compiled at run time, from its text.

mod signature;
mod worker;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use heck::{ToSnakeCase, ToUpperCamelCase};

use crate::signature::{Signature, rust_type, signatures};
pub use crate::worker::{NIC_TABLES, export_nic_tables};

/// How many kernels share one run of a GPU's compiler, which takes a second to read the headers. One
/// with a barrier is slow enough to get its own.
const BATCH: usize = 4;
const KERNELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Builds every `.cu` file in `folder`.
pub fn build(folder: &str) -> Result<()> {
    let (out, kernels) = (PathBuf::from(env::var("OUT_DIR")?), Path::new(KERNELS));
    println!("cargo::rerun-if-changed={folder}");
    for headers in ["abi", "cpu", "device", "reference"] {
        println!("cargo::rerun-if-changed={}", kernels.join(headers).display());
    }
    let mut compiler = cc::Build::new();
    for file in fs::read_dir(folder)? {
        let path = file?.path().canonicalize()?;
        if path.extension().is_some_and(|it| it == "cu") {
            let unit = translate(&path, &out).with_context(|| path.display().to_string())?;
            compiler.file(unit);
        }
    }
    compiler
        .cpp(true)
        .std("c++17")
        .opt_level(2)
        .includes(["cpu", "device", "reference"].map(|it| kernels.join(it)));
    compiler.flag("-fno-strict-aliasing").flag("-Wno-missing-field-initializers");
    Ok(compiler.try_compile(&format!("{}-kernels", env::var("CARGO_PKG_NAME")?))?)
}

/// Writes the file's Rust side to `out`, and gives the C++ file that has its entries for the CPU.
fn translate(path: &Path, out: &Path) -> Result<PathBuf> {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let prefix = format!("{}_{file}", env::var("CARGO_PKG_NAME")?).to_snake_case();
    // The namespace lets different files use the same names.
    let includes =
        ["case_kernel.h", "launch.h", "uneven.h"].map(|it| format!("#include \"{it}\"\n"));
    let mut cpp = format!("{}namespace {{\n#include {path:?}\n}}\n", includes.concat());
    let mut rust = String::new();
    let kernels = signatures(&fs::read_to_string(path)?)?;
    for batch in kernels
        .chunk_by(|a, b| !a.has_barrier() && !b.has_barrier())
        .flat_map(|it| it.chunks(BATCH))
    {
        let entries: String = batch.iter().map(entry).collect();
        cpp += &entries;
        for kernel in batch {
            let on_cpu = format!("{prefix}_{}", kernel.name);
            writeln!(
                cpp,
                "extern \"C\" void {on_cpu}(const KernelComm* comm, const Launch* launch, uint32_t threads) noexcept {{
                   launchOnCpu({}, *comm, *launch, threads);
                 }}",
                kernel.symbol()
            )?;
            rust += &bindings(kernel, path, &file, &on_cpu, &entries)?;
        }
    }
    fs::write(out.join(format!("{file}.rs")), rust)?;
    let unit = out.join(format!("{file}.cc"));
    fs::write(&unit, cpp)?;
    Ok(unit)
}

fn entry(kernel: &Signature) -> String {
    let unpack = |(index, (kind, _)): (usize, &(String, String))| {
        format!(", argument<{kind}>({{launch, first + {index}}})")
    };
    let arguments: String = kernel.parameters.iter().enumerate().map(unpack).collect();
    format!(
        "KERNEL {}(KERNEL_CONSTANT KernelComm kernelComm, KERNEL_CONSTANT Launch launch) {{
           runCaseKernel(kernelComm.comm, launch, [&](int context, uint32_t first) {{
             {}(kernelComm.comm, context{arguments});
           }});
         }}\n",
        kernel.symbol(),
        kernel.name
    )
}

/// A struct with a field for each parameter.
fn bindings(
    kernel: &Signature,
    path: &Path,
    file: &str,
    on_cpu: &str,
    batch: &str,
) -> Result<String> {
    let Signature { name, parameters } = kernel;
    let (mut fields, mut declarations) = (String::new(), String::new());
    for (kind, name) in parameters {
        let name = name.to_snake_case();
        write!(fields, "pub {name}: {},", rust_type(kind)?)?;
        write!(declarations, "gin_api::kernel::Argument::declare(self.{name}, script);")?;
    }
    let (type_name, entry, symbol) = (name.to_upper_camel_case(), entry(kernel), kernel.symbol());
    Ok(format!(
        "/// The arguments of `{name}` in `{file}`.
        pub struct {type_name} {{ {fields} }}
        unsafe extern \"C\" {{
            fn {on_cpu}(comm: *const std::ffi::c_void, launch: *const std::ffi::c_void, threads: u32);
        }}
        // SAFETY: the declarations and the entry are made from one list of parameters.
        unsafe impl gin_api::kernel::KernelCall for {type_name} {{
            const KERNEL: &'static gin_api::kernel::Kernel = &gin_api::kernel::Kernel {{
                name: {name:?}, file: {file:?}, source: include_str!({path:?}),
                parameters: &{parameters:?}, entry: {entry:?}, symbol: {symbol:?}, batch: {batch:?},
                on_cpu: {on_cpu},
            }};
            fn declare(self, script: &mut gin_api::Script) {{ {declarations} }}
        }}\n"
    ))
}
