//! What each rank finds on its host before anything is decided.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use gin_nccl::{Install, configured_variables, find_nvcc};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::args::{Args, DeviceName, TargetName};
use crate::network::{self, Interface};

/// Where `/dev` and `/sys` are, for describing hardware that is not present.
const SYSROOT_VARIABLE: &str = "GIN_TESTS_SYSROOT";
const CUDA_WORKER: &str = "gin-tests-cuda";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Vendor {
    Nvidia,
    Amd,
}

/// Everything that the `nccl` target needs on a host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NcclKit {
    pub install: Install,
    pub nvcc: PathBuf,
    pub worker: PathBuf,
    /// The model and UUID of each visible GPU.
    pub gpus: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub host: String,
    pub command_line: Vec<String>,
    pub executable: PathBuf,
    pub executable_digest: String,
    /// The user's `NCCL_*` and `RCCL_*` settings.
    pub variables: BTreeMap<String, String>,
    pub gpu: Option<Vendor>,
    pub has_rdma: bool,
    pub interfaces: Vec<Interface>,
    /// The kit, or each thing that is missing. Not looked for if this rank sees no use for it.
    pub nccl: Result<NcclKit, Vec<String>>,
}

impl Probe {
    /// `args` is `None` if no case will run.
    pub fn take(command_line: Vec<String>, args: Option<&Args>) -> Result<Self> {
        let root = PathBuf::from(env::var_os(SYSROOT_VARIABLE).unwrap_or("/".into()));
        let (executable, gpu) = (env::current_exe()?, gpu_vendor(&root));
        let for_nccl = args.filter(|args| match args.target {
            TargetName::Auto => {
                args.device != DeviceName::Host
                    && (gpu.is_some() || args.device == DeviceName::Cuda || args.lib.is_some())
            }
            target => target == TargetName::Nccl,
        });
        let mut variables = for_nccl.map(|_| configured_variables()).unwrap_or_default();
        let environment = env::vars_os().map(|(name, value)| {
            [name, value].map(|text| text.to_string_lossy().into_owned()).into()
        });
        variables.extend(environment.filter(|(name, _): &(String, String)| {
            name.starts_with("NCCL_") || name.starts_with("RCCL_")
        }));
        variables.retain(|_, value| !value.is_empty());
        Ok(Self {
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            command_line,
            executable_digest: hex::encode(&Sha256::digest(fs::read(&executable)?)[..6]),
            variables,
            gpu,
            has_rdma: !names_in(&root.join("sys/class/infiniband")).is_empty(),
            interfaces: network::interfaces(),
            nccl: match for_nccl {
                Some(args) => find_kit(args.lib.as_deref(), gpu, &executable),
                None => Err(vec!["no NVIDIA GPU was found, though other ranks have one".into()]),
            },
            executable,
        })
    }
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}

/// Asks no driver, because a GPU whose driver is broken must not pass for no GPU.
fn gpu_vendor(root: &Path) -> Option<Vendor> {
    const NVIDIA: &str = "0x10de";
    const COMPUTE_CARD: &str = "0x0302";
    let devices = names_in(&root.join("dev"));
    let has_node = devices
        .iter()
        .any(|name| name.strip_prefix("nvidia").is_some_and(|n| n.parse::<u32>().is_ok()));
    let bus = root.join("sys/bus/pci/devices");
    let has_card = names_in(&bus).iter().any(|slot| {
        let says = |file: &str, start: &str| {
            fs::read_to_string(bus.join(slot).join(file)).is_ok_and(|text| text.starts_with(start))
        };
        says("vendor", NVIDIA) && says("class", COMPUTE_CARD)
    });
    if has_node || has_card {
        Some(Vendor::Nvidia)
    } else {
        devices.iter().any(|name| name == "kfd").then_some(Vendor::Amd)
    }
}

fn find_kit(
    lib: Option<&Path>,
    gpu: Option<Vendor>,
    executable: &Path,
) -> Result<NcclKit, Vec<String>> {
    let worker = executable.with_file_name(CUDA_WORKER);
    let gpus = visible_gpus(&worker, gpu);
    match (gpus, Install::find(lib), find_nvcc()) {
        (Ok(gpus), Ok(install), Ok(nvcc)) => Ok(NcclKit { install, nvcc, worker, gpus }),
        (gpus, install, nvcc) => Err([gpus.err(), install.err(), nvcc.err()]
            .iter()
            .flatten()
            .map(|error| format!("{error:#}"))
            .collect()),
    }
}

fn visible_gpus(worker: &Path, gpu: Option<Vendor>) -> Result<Vec<String>> {
    ensure!(gpu == Some(Vendor::Nvidia), "no NVIDIA GPU was found");
    ensure!(
        worker.is_file(),
        "the CUDA worker {} is missing; ci/quickstart builds it, as does `cargo build --release --features cuda`",
        worker.display()
    );
    let run = Command::new(worker).arg("--gpus").stdin(Stdio::null()).output();
    let run = run.with_context(|| format!("cannot start {}", worker.display()))?;
    let gpus: Vec<_> = String::from_utf8_lossy(&run.stdout).lines().map(str::to_owned).collect();
    ensure!(
        run.status.success() && !gpus.is_empty(),
        "no NVIDIA GPU is usable; see nvidia-smi and CUDA_VISIBLE_DEVICES ({})",
        String::from_utf8_lossy(&run.stderr).split_whitespace().collect::<Vec<_>>().join(" ")
    );
    Ok(gpus)
}
