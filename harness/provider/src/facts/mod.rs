//! What each rank finds on its host before anything is decided.

mod evidence;
mod interfaces;
mod locality;
mod machine;
mod toolkit;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use gin_device::{GpuInfo, Vendor};
use serde::{Deserialize, Serialize};

pub use evidence::{GpuEvidence, GpuVariable, NicEvidence};
pub use interfaces::{Interface, interfaces};
pub use locality::{Locality, NumaNode, PciDevice};
pub use machine::{Machine, Port, RdmaDevice, line_in, names_in};
pub use toolkit::{Toolkit, worker_of};

use crate::library::Library;
use crate::variables::{Sources, Variables};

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
    /// Those of the target's variables that the user has set.
    pub variables: Variables,
    pub sources: Sources,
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

impl RankFacts {
    /// The GPUs that its driver shows.
    pub fn gpus(&self) -> &[GpuInfo] {
        self.toolkit.as_ref().and_then(|toolkit| toolkit.gpus.as_deref().ok()).unwrap_or_default()
    }
}
