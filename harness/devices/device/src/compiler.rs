//! Compiling the kernel for a GPU, against a library's headers or the reference's.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use gin_kernels::{HOST_CALLS_FILE, KERNEL_FILE, SOURCES};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::cache::Cache;

const KERNEL: &str = "script.bin";
const HOST_CALLS: &str = "host_calls.so";
const SHOWN_COMPILER_LINES: usize = 30;
/// The variables through which a user changes what the compilers make.
const FLAG_VARIABLES: [&str; 4] =
    ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "HIPCC_COMPILE_FLAGS_APPEND"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    #[strum(to_string = "NVIDIA")]
    Nvidia,
    #[strum(to_string = "AMD")]
    Amd,
}

impl Vendor {
    /// Its name for `--device`.
    pub fn device(self) -> &'static str {
        match self {
            Self::Nvidia => "cuda",
            Self::Amd => "hip",
        }
    }
}

/// A vendor's library, as the compiler needs it.
pub struct Headers {
    /// Such as `nccl-2.32.7`.
    pub name: String,
    /// The directories to search, and what in them decides the result.
    pub include: Vec<PathBuf>,
    pub contents: Vec<PathBuf>,
    pub defines: &'static [&'static str],
    /// Whether it includes the hardware backends, whose code is huge.
    pub is_heavy: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compiler {
    pub vendor: Vendor,
    pub path: PathBuf,
}

impl Compiler {
    /// The one under the toolkit's variable if that is set, else on `PATH`, else the usual one.
    pub fn find(vendor: Vendor) -> Result<Self> {
        let (name, variable, usual, toolkit) = match vendor {
            Vendor::Nvidia => ("nvcc", "CUDA_HOME", "/usr/local/cuda/bin", "the CUDA toolkit"),
            Vendor::Amd => ("hipcc", "ROCM_PATH", "/opt/rocm/bin", "ROCm"),
        };
        let folders: Vec<PathBuf> = match env::var_os(variable).filter(|home| !home.is_empty()) {
            Some(home) => vec![Path::new(&home).join("bin")],
            None => env::split_paths(&env::var_os("PATH").unwrap_or_default())
                .chain([usual.into()])
                .collect(),
        };
        let found = folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
        let path = found.with_context(|| {
            format!("the compiler {name} was not found; install {toolkit}, and put {name} on PATH or set {variable}")
        })?;
        Ok(Self { vendor, path: std::path::absolute(path)? })
    }

    /// What it prints for `--version`.
    pub fn version(&self) -> Result<String> {
        self.answer_to("--version")
    }

    /// The major and minor version of CUDA, if this is an nvcc that tells it.
    pub fn cuda_release(&self) -> Result<Option<(u32, u32)>> {
        let release = |text: String| {
            let (major, minor) =
                text.split_once(", release ")?.1.split(',').next()?.split_once('.')?;
            major.parse().ok().zip(minor.parse().ok())
        };
        Ok(release(self.version()?))
    }

    /// Fails if nvcc says that it cannot build `architecture`. hipcc has no such list.
    pub fn check_architecture(&self, architecture: &str) -> Result<()> {
        if self.vendor != Vendor::Nvidia {
            return Ok(());
        }
        let list = self.answer_to("--list-gpu-code")?;
        let known: Vec<_> = list.split_whitespace().filter(|it| it.starts_with("sm_")).collect();
        // The list leaves out variants such as `sm_90a`.
        if known.is_empty() || known.contains(&architecture.trim_end_matches(['a', 'f'])) {
            return Ok(());
        }
        let release = self.cuda_release()?;
        let release = release.map(|(major, minor)| format!(" of CUDA {major}.{minor}"));
        bail!(
            "{}{} cannot build for the architecture {architecture}, only for {}; name a toolkit that can in CUDA_HOME",
            self.path.display(),
            release.unwrap_or_default(),
            known.join(", ")
        )
    }

    fn answer_to(&self, flag: &str) -> Result<String> {
        let run = Command::new(&self.path).arg(flag).stdin(Stdio::null()).output();
        let run = run.with_context(|| format!("cannot run {}", self.path.display()))?;
        Ok(String::from_utf8_lossy(&run.stdout).into_owned())
    }

    /// The script kernel for `architecture`. Without `headers`, against the reference's.
    pub fn kernel(&self, architecture: &str, headers: Option<&Headers>) -> Result<PathBuf> {
        self.check_architecture(architecture)?;
        let flags = match self.vendor {
            Vendor::Nvidia => format!("-cubin -arch={architecture} --expt-relaxed-constexpr"),
            Vendor::Amd => format!("--genco -O3 --offload-arch={architecture}"),
        };
        let defines = headers.map_or("-Ireference".into(), |headers| headers.defines.join(" "));
        let is_heavy = self.vendor == Vendor::Nvidia && headers.is_some_and(|it| it.is_heavy);
        let restraint = if is_heavy { self.restraint()? } else { "" };
        self.product(KERNEL, &format!("{flags} {restraint} {defines} {KERNEL_FILE}"), headers)
    }

    /// Leaves out the optimisations that would take tens of gigabytes for the hardware backends.
    fn restraint(&self) -> Result<&'static str> {
        const FASTEST: &str = "--Ofast-compile=max";
        if self.answer_to("--help")?.contains("--Ofast-compile") {
            return Ok("--Ofast-compile=min");
        }
        // CUDA 12.8 has this one level, though its help does not say so.
        let mut probe = Command::new(&self.path);
        let probe = probe
            .args([FASTEST, "--dryrun", "-cubin", KERNEL_FILE])
            .stdin(Stdio::null())
            .output()?;
        Ok(if probe.status.success() { FASTEST } else { "-Xptxas=-O0" })
    }

    /// The shared library of the host calls whose structs change between releases.
    pub fn host_calls(&self, architecture: &str, headers: &Headers) -> Result<PathBuf> {
        let flags = match self.vendor {
            Vendor::Nvidia => "-cudart=none -Xcompiler=-fPIC".into(),
            Vendor::Amd => format!("-fPIC --offload-arch={architecture}"),
        };
        self.product(HOST_CALLS, &format!("-shared {flags} {HOST_CALLS_FILE}"), Some(headers))
    }

    /// From the cache, if it is there.
    fn product(&self, product: &str, flags: &str, headers: Option<&Headers>) -> Result<PathBuf> {
        // The headers' contents count, because a developer's build keeps its version as they change.
        let mut hash = Sha256::new();
        hash.update(format!("{} {} {flags} {SOURCES:?}", self.version()?, env::consts::ARCH));
        hash.update(format!("{:?}", FLAG_VARIABLES.map(env::var_os)));
        let mut contents = headers.iter().flat_map(|headers| &headers.contents);
        contents.try_for_each(|path| hash_tree(path, &mut hash))?;
        let name = headers.map_or("reference", |headers| &headers.name);
        let key = format!("{name}-{}", hex::encode(&hash.finalize()[..12]));
        let entry = Cache::of_user()?.entry(&key, product, |folder| {
            for (path, text) in SOURCES {
                let path = folder.join(path);
                fs::create_dir_all(path.parent().unwrap_or(folder))?;
                fs::write(path, text)?;
            }
            self.run(folder, headers.map_or(&[], |headers| &headers.include), flags, product)
        })?;
        Ok(entry.join(product))
    }

    fn run(&self, folder: &Path, include: &[PathBuf], flags: &str, product: &str) -> Result<()> {
        let mut command = Command::new(&self.path);
        command.arg("-std=c++17");
        include.iter().for_each(|folder| _ = command.arg("-I").arg(folder));
        command.args(flags.split_whitespace()).args(["-o", product]);
        // Its temporary files go with the staging directory if the build is killed.
        let run =
            command.current_dir(folder).env("TMPDIR", folder).stdin(Stdio::null()).output()?;
        let output = String::from_utf8_lossy(&[run.stderr, run.stdout].concat()).into_owned();
        let shown: Vec<_> = output.lines().take(SHOWN_COMPILER_LINES).collect();
        ensure!(run.status.success(), "{} failed:\n{}", self.path.display(), shown.join("\n"));
        Ok(())
    }
}

fn hash_tree(path: &Path, hash: &mut Sha256) -> Result<()> {
    if path.is_dir() {
        let mut children =
            fs::read_dir(path)?.map(|child| Ok(child?.path())).collect::<Result<Vec<_>>>()?;
        children.sort();
        children.iter().try_for_each(|child| hash_tree(child, hash))
    } else {
        hash.update(fs::read(path).with_context(|| format!("cannot read {}", path.display()))?);
        Ok(())
    }
}
