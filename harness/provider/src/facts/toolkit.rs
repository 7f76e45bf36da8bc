//! The software that testing on a GPU needs: a worker and its driver, and a compiler.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use gin_device::copies::Copied;
use gin_device::{Compiler, GpuInfo, Vendor};
use rustix::fs::{Access, access};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::evidence::GpuEvidence;
use super::machine::{line_in, names_in};

/// Each part, or why it is missing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Toolkit {
    pub vendor: Vendor,
    pub worker: PathBuf,
    pub gpus: Result<Vec<GpuInfo>, String>,
    pub compiler: Result<Compiler, String>,
    /// The bus ids of the GPUs whose device files it may open, whether or not they are among
    /// `gpus`. `None` if the driver does not tell.
    pub permitted: Option<Vec<String>>,
}

/// The worker for `device`, which lies beside `executable`. One with cases of its own has a worker that is
/// named after it.
pub fn worker_of(executable: &Path, device: &str) -> PathBuf {
    let name = executable.file_name().unwrap_or_default().display();
    let own = executable.with_file_name(format!("{name}-{device}"));
    if own.is_file() { own } else { executable.with_file_name(format!("gin-tests-{device}")) }
}

impl Toolkit {
    /// The worker is looked for beside `executable`.
    pub fn find(
        vendor: Vendor,
        evidence: Option<&GpuEvidence>,
        executable: &Path,
        root: &Path,
    ) -> Self {
        let worker = worker_of(executable, vendor.device());
        let text = |error: anyhow::Error| format!("{error:#}");
        let gpus = visible_gpus(vendor, evidence, &worker).map_err(text);
        Self {
            vendor,
            compiler: compiler_for(vendor, gpus.as_deref().unwrap_or_default()).map_err(text),
            permitted: permitted_gpus(root).filter(|_| vendor == Vendor::Nvidia),
            gpus,
            worker,
        }
    }

    pub fn time_copies(&self, sizes: &[u64]) -> Result<Vec<Copied>> {
        ask(&self.worker, &["--copy", &serde_json::to_string(sizes)?])
    }
}

/// It must build for one of `gpus` at least: the others may go unused.
fn compiler_for(vendor: Vendor, gpus: &[GpuInfo]) -> Result<Compiler> {
    let compiler = Compiler::find(vendor)?;
    let mut checks = gpus.iter().map(|gpu| compiler.check_architecture(&gpu.architecture));
    match checks.next() {
        Some(Err(why)) if checks.all(|check| check.is_err()) => Err(why),
        _ => Ok(compiler),
    }
}

/// A scheduler or a container takes device files away. `CUDA_VISIBLE_DEVICES` does not.
fn permitted_gpus(root: &Path) -> Option<Vec<String>> {
    let listing = root.join("proc/driver/nvidia/gpus");
    let mut permitted = Vec::new();
    for bus_id in names_in(&listing) {
        let information = line_in(&listing.join(&bus_id).join("information"))?;
        let minor = information.lines().find_map(|line| line.strip_prefix("Device Minor:"))?;
        let file = root.join(format!("dev/nvidia{}", minor.trim()));
        if access(file, Access::READ_OK | Access::WRITE_OK).is_ok() {
            permitted.push(bus_id.to_lowercase());
        }
    }
    Some(permitted).filter(|permitted| !permitted.is_empty())
}

fn ask<T: DeserializeOwned>(worker: &Path, arguments: &[&str]) -> Result<T> {
    let run = Command::new(worker).args(arguments).stdin(Stdio::null()).output();
    let run = run.with_context(|| format!("cannot start {}", worker.display()))?;
    let complaint = String::from_utf8_lossy(&run.stderr);
    ensure!(run.status.success(), "{}", complaint.split_whitespace().collect::<Vec<_>>().join(" "));
    serde_json::from_slice(&run.stdout)
        .with_context(|| format!("{} is of another release", worker.display()))
}

fn visible_gpus(
    vendor: Vendor,
    evidence: Option<&GpuEvidence>,
    worker: &Path,
) -> Result<Vec<GpuInfo>> {
    match evidence.filter(|evidence| evidence.vendor() == vendor) {
        Some(GpuEvidence::Present(_)) => {}
        Some(GpuEvidence::Missing(_, why)) => bail!("no {vendor} GPU was found, though {why}"),
        None => bail!("no {vendor} GPU was found"),
    }
    let device = vendor.device();
    ensure!(
        worker.is_file(),
        "the {} worker {} is missing; ci/quickstart builds it, as does `cargo build --release --features {device}`",
        device.to_uppercase(),
        worker.display()
    );
    let unusable = match vendor {
        Vendor::Nvidia => "no NVIDIA GPU is usable; see nvidia-smi and CUDA_VISIBLE_DEVICES",
        Vendor::Amd => "no AMD GPU is usable; see rocminfo and HIP_VISIBLE_DEVICES",
    };
    let gpus: Vec<GpuInfo> = ask(worker, &["--gpus"]).context(unusable)?;
    ensure!(!gpus.is_empty(), unusable);
    Ok(gpus)
}
