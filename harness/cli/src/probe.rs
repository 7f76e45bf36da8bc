//! What each rank finds on its host before anything is decided.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::Result;
use gin_device::copies::Copied;
use gin_device::{GpuInfo, Vendor};
use gin_doctor::{Check, Level, Machine, Patient, Toolkit, gpu_vendor, time_host_copies};
use gin_nccl::configured_variables;
use gin_runner::keeper::widen_affinity;
use gin_runner::launcher::Launcher;
use gin_runner::secrets;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::args::{Args, DeviceName, TargetName};
use crate::network::{self, Interface};
use crate::subcommands::Task;

/// Where `dev`, `sys` and `hwloc.xml` are, for describing hardware that is not present.
const SYSROOT_VARIABLE: &str = "GIN_TESTS_SYSROOT";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub host: String,
    pub command_line: Vec<String>,
    pub executable: PathBuf,
    pub executable_digest: String,
    /// The user's `NCCL_*` and `RCCL_*` settings.
    pub variables: BTreeMap<String, String>,
    /// How many CPUs its workers may use.
    pub cpus: usize,
    pub gpu: Option<Vendor>,
    pub machine: Machine,
    pub interfaces: Vec<Interface>,
    /// Not looked for if this rank sees no use for it.
    pub toolkit: Option<Toolkit>,
    pub checks: Vec<Check>,
    pub copies: Vec<Copied>,
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// With `from_files`, also those in the library's configuration files.
pub fn user_variables(from_files: bool) -> BTreeMap<String, String> {
    let mut variables = if from_files { configured_variables() } else { BTreeMap::new() };
    let environment = env::vars_os()
        .map(|(name, value)| [name, value].map(|text| text.to_string_lossy().into_owned()).into());
    variables.extend::<Vec<(String, String)>>(environment.collect());
    variables.retain(|name, value| {
        let name = name.to_uppercase();
        (name.starts_with("NCCL_") || name.starts_with("RCCL_"))
            && !value.is_empty()
            && !secrets::is_secret(&name)
    });
    variables
}

/// The vendor whose software this rank would need.
fn wanted_vendor(args: &Args, gpu: Option<Vendor>) -> Option<Vendor> {
    let is_doctor = matches!(args.task, Some(Task::Doctor(_)));
    let on_host = args.device == DeviceName::Host || args.target == TargetName::Reference;
    let found = gpu.or((is_doctor || args.lib.is_some()).then_some(Vendor::Nvidia));
    args.named_vendor().or(found.filter(|_| is_doctor || !on_host))
}

impl Probe {
    /// `args` is `None` if no case will run.
    pub fn take(command_line: Vec<String>, args: Option<&Args>) -> Result<Self> {
        let root = PathBuf::from(env::var_os(SYSROOT_VARIABLE).unwrap_or("/".into()));
        let (executable, gpu, cpus) = (env::current_exe()?, gpu_vendor(&root), widen_affinity());
        let find = |args: &Args| {
            let vendor = wanted_vendor(args, gpu)?;
            Some(Toolkit::find(vendor, gpu == Some(vendor), args.lib.as_deref(), &executable))
        };
        let toolkit = args.and_then(find);
        let mut probe = Self {
            host: host_name(),
            command_line,
            executable_digest: hex::encode(&Sha256::digest(fs::read(&executable)?)[..6]),
            variables: user_variables(
                toolkit.is_some() && args.is_some_and(|args| args.target != TargetName::Reference),
            ),
            cpus,
            gpu,
            machine: Machine::examine(&root),
            interfaces: network::interfaces(),
            toolkit,
            checks: Vec::new(),
            copies: Vec::new(),
            executable,
        };
        let doctor = args
            .and_then(|args| if let Some(Task::Doctor(it)) = &args.task { Some(it) } else { None });
        if let Self { toolkit: Some(toolkit), machine, variables, .. } = &probe {
            probe.checks =
                Patient { machine, toolkit, variables, thorough: doctor.is_some() }.checks();
        }
        let is_first_here =
            Launcher::detect().is_none_or(|it| it.place_on_host().0.unwrap_or(it.rank) == 0);
        if let Some(doctor) = doctor.filter(|doctor| is_first_here && !doctor.copy.is_empty())
            && let Err(error) = probe.time_copies(&doctor.copy)
        {
            probe.checks.push(Check::new("copies", Level::Blocker, format!("{error:#}"), ""));
        }
        Ok(probe)
    }

    fn time_copies(&mut self, sizes: &[u64]) -> Result<()> {
        self.copies = time_host_copies(&self.machine, sizes)?;
        if let Some(toolkit) = self.toolkit.as_ref().filter(|toolkit| toolkit.gpus.is_ok()) {
            self.copies.extend(toolkit.time_copies(sizes)?);
        }
        Ok(())
    }

    /// The GPUs that its driver shows.
    pub fn gpus(&self) -> &[GpuInfo] {
        self.toolkit.as_ref().and_then(|toolkit| toolkit.gpus.as_deref().ok()).unwrap_or_default()
    }
}
