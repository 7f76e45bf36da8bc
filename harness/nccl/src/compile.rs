//! Compiling the kernel and the host calls against the headers of the library under test.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use gin_kernels::{HOST_CALLS_FILE, KERNEL_FILE, VENDOR_SOURCES};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Install, Release, cache};

const KERNEL: &str = "script.cubin";
const HOST_CALLS: &str = "host_calls.so";
const SHOWN_COMPILER_LINES: usize = 30;
const WITHOUT_HARDWARE_BACKENDS: [&str; 3] =
    ["-DNCCL_GIN_GDAKI_ENABLE=0", "-DNCCL_GIN_GPI_ENABLE=0", "-DNCCL_GIN_EFA_GDA_ENABLE=0"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    pub install: Install,
    pub nvcc: PathBuf,
    /// Leaves out the backends that need hardware, which take most of the compiler's time.
    pub proxy_only: bool,
}

pub struct Compiled {
    pub kernel: PathBuf,
    pub host_calls: PathBuf,
}

/// The one under `CUDA_HOME` if that is set, else the one on `PATH`, else the usual toolkit's.
pub fn find_nvcc() -> Result<PathBuf> {
    let folders: Vec<PathBuf> = match env::var_os("CUDA_HOME").filter(|home| !home.is_empty()) {
        Some(home) => vec![Path::new(&home).join("bin")],
        None => env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .chain(["/usr/local/cuda/bin".into()])
            .collect(),
    };
    let found = folders.iter().map(|folder| folder.join("nvcc")).find(|nvcc| nvcc.is_file());
    let nvcc = found.context("the compiler nvcc was not found; install the CUDA toolkit, and put nvcc on PATH or set CUDA_HOME")?;
    Ok(std::path::absolute(nvcc)?)
}

impl Build {
    /// The products for compute capability `architecture`, from the cache if they are there.
    pub fn compile(&self, architecture: u32) -> Result<Compiled> {
        let target = format!("-arch=sm_{architecture}");
        let mut kernel =
            vec!["-cubin", &target, "--expt-relaxed-constexpr", KERNEL_FILE, "-o", KERNEL];
        if self.proxy_only {
            kernel.extend(WITHOUT_HARDWARE_BACKENDS);
        }
        let host_calls =
            ["-shared", "-cudart=none", "-Xcompiler=-fPIC", HOST_CALLS_FILE, "-o", HOST_CALLS];
        let key = format!(
            "nccl-{}-{}",
            self.install.release,
            self.fingerprint(&[&kernel[..], &host_calls].concat())?
        );
        let entry = cache::entry(&key, &[KERNEL, HOST_CALLS], |folder| {
            for (path, text) in VENDOR_SOURCES {
                let path = folder.join(path);
                fs::create_dir_all(path.parent().unwrap_or(folder))?;
                fs::write(path, text)?;
            }
            self.run_nvcc(folder, &host_calls)?;
            self.run_nvcc(folder, &kernel)
        })?;
        Ok(Compiled { kernel: entry.join(KERNEL), host_calls: entry.join(HOST_CALLS) })
    }

    /// Covers the headers' contents, because a developer's build keeps its version while they change.
    fn fingerprint(&self, flags: &[&str]) -> Result<String> {
        let version = Command::new(&self.nvcc).arg("--version").stdin(Stdio::null()).output();
        let version = version.with_context(|| format!("cannot run {}", self.nvcc.display()))?;
        let mut hash = Sha256::new();
        hash.update(version.stdout);
        hash.update(format!("{} {flags:?} {VENDOR_SOURCES:?}", env::consts::ARCH));
        for name in ["nccl.h", "nccl_device.h", "nccl_device"] {
            hash_tree(&self.install.include.join(name), &mut hash)?;
        }
        Ok(hex::encode(&hash.finalize()[..12]))
    }

    fn run_nvcc(&self, folder: &Path, flags: &[&str]) -> Result<()> {
        let mut nvcc = Command::new(&self.nvcc);
        nvcc.args(["-std=c++17", "-I"]).arg(&self.install.include).args(flags);
        // Its temporary files go with the staging directory if the build is killed.
        let run = nvcc.current_dir(folder).env("TMPDIR", folder).stdin(Stdio::null()).output()?;
        let output = String::from_utf8_lossy(&[run.stderr, run.stdout].concat()).into_owned();
        let release = self.install.release;
        let newer = if release > Release::NEWEST_KNOWN {
            format!(
                ", which is newer than {}, the newest that this suite knows",
                Release::NEWEST_KNOWN
            )
        } else {
            String::new()
        };
        ensure!(
            run.status.success(),
            "the kernels do not compile against NCCL {release}{newer}:\n{}",
            output.lines().take(SHOWN_COMPILER_LINES).collect::<Vec<_>>().join("\n")
        );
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
