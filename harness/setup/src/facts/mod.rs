//! What each rank finds on its host before anything is decided.

mod evidence;
mod interfaces;
mod locality;
mod machine;
mod toolkit;

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gin_device::{GpuInfo, Vendor};
use gin_provider::{Library, Provider, SCRATCH_VARIABLE, Variables};
use gin_report::secrets::{self, Secrets};
use gin_runner::process::cpus::widen_affinity;
use serde::{Deserialize, Serialize};

pub use evidence::{GpuEvidence, NicEvidence};
pub use interfaces::Interface;
pub use locality::{NumaNode, PciDevice};
pub use machine::{Machine, Port, RdmaDevice, line_in, names_in};
pub use toolkit::{Toolkit, worker_of};

use crate::choices::Choices;

/// Where `dev`, `sys`, `proc` and `hwloc.xml` are: `/`, unless the user describes another machine.
pub fn sysroot() -> PathBuf {
    env::var_os("GIN_TESTS_SYSROOT").unwrap_or("/".into()).into()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankFacts {
    pub host: String,
    /// The boot of its kernel, and its network namespace. They tell hosts of one name apart.
    pub kernel_id: Option<String>,
    pub network_id: Option<PathBuf>,
    pub executable: PathBuf,
    /// The user's `NCCL_*` and `RCCL_*` settings, and [`SCRATCH_VARIABLE`].
    pub variables: Variables,
    /// The configuration file that sets each of those that the environment does not.
    pub sources: BTreeMap<String, PathBuf>,
    /// What the target ignores in its configuration files.
    pub warnings: Vec<String>,
    /// How many CPUs its workers may use.
    pub cpus: usize,
    /// Whose GPU the host has or should have, whether or not it works.
    pub gpu: Option<Vendor>,
    pub nic_evidence: Option<NicEvidence>,
    pub machine: Machine,
    pub interfaces: Vec<Interface>,
    /// Not looked for if this rank sees no use for it.
    pub toolkit: Option<Toolkit>,
    /// The target that this rank expects, or why it was not found.
    pub library: Result<Library, String>,
    /// What its workers preload for the software InfiniBand adapter, or why they cannot.
    pub preload: Result<String, String>,
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn environment() -> Variables {
    let text = |it: OsString| it.to_string_lossy().into_owned();
    env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
}

/// Those of the environment, and beneath them the `variables` of the target's configuration files.
/// No secret is left in them.
pub fn user_variables(mut variables: Variables) -> Variables {
    variables.extend(environment());
    let secrets = Secrets::among(variables.clone());
    variables.retain(|name, value| {
        let name = name.to_uppercase();
        (name.starts_with("NCCL_") || name.starts_with("RCCL_") || name == SCRATCH_VARIABLE)
            && !value.is_empty()
            && !secrets::is_secret(&name)
    });
    variables.values_mut().for_each(|value| *value = secrets.hide(value));
    variables
}

fn find_library(target: Option<&dyn Provider>, named: Option<&Path>) -> Result<Library, String> {
    target.ok_or_else(String::new)?.find(named).map_err(|why| format!("{why:#}"))
}

impl RankFacts {
    pub fn find(choices: &Choices) -> Result<Self> {
        let root = sysroot();
        let (executable, evidence) =
            (env::current_exe()?, GpuEvidence::find(&root, choices.targets));
        let gpu = evidence.as_ref().map(GpuEvidence::vendor);
        let cpus = widen_affinity();
        let expected = gpu.or(choices.examines.then_some(Vendor::Nvidia));
        // Choices that contradict each other are for rank 0 to report.
        let (target, vendor) = choices.resolve(expected).ok().unzip();
        let vendor = vendor.flatten().or(expected.filter(|_| choices.examines));
        let library = find_library(target, choices.lib.as_deref());
        let configured =
            target.map(|it| it.configuration(library.as_ref().ok())).unwrap_or_default();
        let (variables, mut sources) = (user_variables(configured.variables), configured.sources);
        sources.retain(|name, _| variables.contains_key(name) && env::var_os(name).is_none());
        Ok(Self {
            host: host_name(),
            kernel_id: line_in(&root.join("proc/sys/kernel/random/boot_id")),
            network_id: root.join("proc/self/ns/net").read_link().ok(),
            variables,
            sources,
            warnings: configured.warnings.iter().map(|it| secrets::hide(it)).collect(),
            cpus,
            gpu,
            nic_evidence: NicEvidence::find(&root),
            machine: Machine::examine(&root),
            interfaces: interfaces::interfaces(),
            toolkit: vendor
                .map(|vendor| Toolkit::find(vendor, evidence.as_ref(), &executable, &root)),
            library,
            preload: gin_nic::verbs::preload::value_for(&executable)
                .map_err(|why| format!("{why:#}")),
            executable,
        })
    }

    /// What [`Self::library`] would be, had `--lib` named `folder`. Only its own rank can ask this.
    pub fn library_in(&self, choices: &Choices, folder: &Path) -> Result<Library, String> {
        find_library(choices.resolve(self.gpu).ok().map(|(target, _)| target), Some(folder))
    }

    /// The GPUs that its driver shows.
    pub fn gpus(&self) -> &[GpuInfo] {
        self.toolkit.as_ref().and_then(|toolkit| toolkit.gpus.as_deref().ok()).unwrap_or_default()
    }
}
