//! Builds the kernels in a crate's `.cu` files. Call [`build`] from the crate's build script, and
//! `gin_api::include_kernels!` where they are used.
//!
//! Each kernel is compiled for the CPU now. For a GPU it is compiled at run time, from its text.

mod api;
mod signature;
mod worker;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use heck::{ToSnakeCase, ToUpperCamelCase};

use crate::api::{KernelApi, api_of};
use crate::signature::{Signature, rust_type, signatures};
pub use crate::worker::{NIC_TABLES, export_nic_tables, link_as_worker};

const KERNELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Builds every `.cu` file in `folder`, and in the folders below it.
pub fn build(folder: &str) -> Result<()> {
    let (out, kernels) = (PathBuf::from(env::var("OUT_DIR")?), Path::new(KERNELS));
    println!("cargo::rerun-if-changed={folder}");
    for headers in ["abi", "cpu", "device", "reference"] {
        println!("cargo::rerun-if-changed={}", kernels.join(headers).display());
    }
    let mut compiler = cc::Build::new();
    let root = Path::new(folder).canonicalize()?;
    for file in walkdir::WalkDir::new(&root).sort_by_file_name() {
        let path = file?.into_path();
        if path.extension().is_some_and(|it| it == "cu") {
            let file = path.strip_prefix(&root)?.to_string_lossy();
            let unit = translate(&path, &file, &out).with_context(|| path.display().to_string())?;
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
/// `file` is its path within the crate's sources.
fn translate(path: &Path, file: &str, out: &Path) -> Result<PathBuf> {
    let prefix = format!("{}_{file}", env::var("CARGO_PKG_NAME")?).to_snake_case();
    let source = fs::read_to_string(path)?;
    let api = api_of(&source)?;
    // The namespace lets different files use the same names.
    let includes = api.headers.iter().chain(&["launch.h"]).map(|it| format!("#include \"{it}\"\n"));
    let mut cpp = format!("{}namespace {{\n#include {path:?}\n}}\n", String::from_iter(includes));
    let mut rust = String::new();
    let kernels = signatures(api, &source)?;
    // A kernel with one of GIN's barriers is slow enough to get a run of the compiler to itself.
    for batch in kernels
        .chunk_by(|a, b| !a.has_barrier() && !b.has_barrier())
        .flat_map(|it| it.chunks(api.batch))
    {
        let entries: String = batch.iter().map(|kernel| entry(api, kernel)).collect();
        cpp += &entries;
        for kernel in batch {
            let on_cpu = format!("{prefix}_{}", kernel.name);
            writeln!(
                cpp,
                "extern \"C\" void {on_cpu}(const {}* comm, const Launch* launch, uint32_t threads) noexcept {{
                   launchOnCpu({}, *comm, *launch, threads);
                 }}",
                api.comm,
                kernel.symbol()
            )?;
            rust += &bindings(api, kernel, path, file, &on_cpu, &entries)?;
        }
    }
    let unit = out.join(format!("{file}.cc"));
    unit.parent().map(fs::create_dir_all).transpose()?;
    fs::write(out.join(format!("{file}.rs")), rust)?;
    fs::write(&unit, cpp)?;
    Ok(unit)
}

fn entry(api: &KernelApi, kernel: &Signature) -> String {
    let unpack = |(index, (kind, _)): (usize, &(String, String))| {
        format!("argument<{kind}>({{launch, first + {index}}})")
    };
    let implied = api.implied.iter().map(ToString::to_string);
    let arguments = Vec::from_iter(implied.chain(kernel.parameters.iter().enumerate().map(unpack)));
    let KernelApi { comm, runner, .. } = api;
    format!(
        "KERNEL {}(KERNEL_CONSTANT {comm} kernelComm, KERNEL_CONSTANT Launch launch) {{
           {runner} {{
             {}({});
           }});
         }}\n",
        kernel.symbol(),
        kernel.name,
        arguments.join(", ")
    )
}

/// A struct with a field for each parameter.
fn bindings(
    api: &KernelApi,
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
        write!(fields, "pub {name}: {},", rust_type(api, kind)?)?;
        write!(declarations, "gin_api::kernel::Argument::declare(self.{name}, script);")?;
    }
    let (type_name, entry, symbol) =
        (name.to_upper_camel_case(), entry(api, kernel), kernel.symbol());
    let api = api.name;
    Ok(format!(
        "/// The arguments of `{name}` in `{file}`.
        pub struct {type_name} {{ {fields} }}
        unsafe extern \"C\" {{
            fn {on_cpu}(comm: *const std::ffi::c_void, launch: *const std::ffi::c_void, threads: u32);
        }}
        // SAFETY: the declarations and the entry are made from one list of parameters.
        unsafe impl gin_api::kernel::KernelCall for {type_name} {{
            const KERNEL: &'static gin_api::kernel::Kernel = &gin_api::kernel::Kernel {{
                name: {name:?}, api: gin_api::Api::{api}, file: {file:?}, source: include_str!({path:?}),
                parameters: &{parameters:?}, entry: {entry:?}, symbol: {symbol:?}, batch: {batch:?},
                on_cpu: {on_cpu},
            }};
            fn declare(self, script: &mut gin_api::Script) {{ {declarations} }}
        }}\n"
    ))
}
