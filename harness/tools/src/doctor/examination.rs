//! What one rank finds when it checks its own host.

use anyhow::Result;
use gin_device::copies::Copied;
use gin_provider::facts::{environment, sysroot};
use gin_provider::launcher::Launcher;
use gin_setup::{Choices, RankFacts};
use gin_targets::nccl::{Install, Release};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::doctor::check::{Check, Level};
use crate::doctor::checks::{self, Scope};
use crate::doctor::host::Host;
use crate::doctor::loader::Loader;
use crate::doctor::memcpy::time_host_copies;

pub(crate) const COPIES: &str = "copies";
const FIRST_WITH_DIAGNOSTICS: Release = Release(2, 31, 0);

/// Empty on a rank that will use no GPU.
#[derive(Default, Serialize, Deserialize)]
pub struct Examination {
    pub(crate) checks: Vec<Check>,
    pub(crate) copies: Vec<Copied>,
    /// The version of the vendor's library, if that was found.
    pub(crate) release: Option<String>,
    /// Whether that has diagnostics of its own.
    pub(crate) has_diagnostics: bool,
    pub(crate) uses_gpu: bool,
    /// `None` if the job does not use the host's NICs.
    pub(crate) network: Option<Network>,
}

/// What should be the same on every host.
#[derive(Serialize, Deserialize)]
pub(crate) struct Network {
    pub devices: usize,
    /// Those of the ports in use.
    pub link_layers: String,
    pub takes_gdaki: bool,
    pub plugins: String,
}

impl Network {
    fn of(host: &Host) -> Self {
        let plugins = checks::plugins::all(host).into_iter().filter(|it| it.path.is_some());
        Self {
            devices: host.machine.rdma.len(),
            link_layers: host
                .ports()
                .iter()
                .map(|it| &it.port.link_layer)
                .sorted()
                .dedup()
                .join(" and "),
            takes_gdaki: host.takes_gdaki(),
            plugins: plugins.map(|plugin| plugin.name).join(", "),
        }
    }
}

impl Examination {
    /// Every job makes one, so that a library without GIN can be explained; only the doctor's is
    /// thorough. The first rank of each host also times copies of `copy_sizes` bytes.
    pub fn make(choices: &Choices, facts: &RankFacts, copy_sizes: &[u64]) -> Self {
        let RankFacts { toolkit: Some(toolkit), machine, variables, sources, interfaces, .. } =
            facts
        else {
            return Self::default();
        };
        let target = choices.resolve(Some(toolkit.vendor)).ok();
        let library = target.is_none_or(|(target, _)| target.vendor().is_some());
        let scope = Scope {
            gpu: target.is_none_or(|(_, vendor)| vendor.is_some()),
            library,
            network: library && choices.nic.is_none_or(|nic| !nic.is_soft()),
        };
        let install = &match library {
            true => Install::find(toolkit.vendor, choices.lib.as_deref())
                .map_err(|error| format!("{error:#}")),
            false => Err(String::new()),
        };
        let (root, environment, launcher) = (&sysroot(), &environment(), Launcher::detect());
        let library_path = environment.get("LD_LIBRARY_PATH").map(String::as_str);
        let host = Host {
            root,
            machine,
            interfaces: (root == "/").then_some(interfaces),
            toolkit,
            install,
            variables,
            sources,
            environment,
            backend: choices.backend.as_deref(),
            loader: Loader::new(root, library_path, choices.examines),
            ranks: launcher.as_ref().and_then(|it| it.ranks).unwrap_or(1),
            cpu_flag: &choices.cpu_flag(),
            thorough: choices.examines,
        };
        let mut checks = checks::all(&host, scope);
        let is_first_here = launcher.is_none_or(|it| it.rank_on_host.unwrap_or(it.rank) == 0);
        let mut copies = Vec::new();
        let mut time_copies = || -> Result<()> {
            copies = time_host_copies(machine, copy_sizes)?;
            if toolkit.gpus.is_ok() {
                copies.extend(toolkit.time_copies(copy_sizes)?);
            }
            Ok(())
        };
        if is_first_here
            && !copy_sizes.is_empty()
            && let Err(error) = time_copies()
        {
            checks.push(Check::new(COPIES, Level::Blocker, format!("{error:#}"), ""));
        }
        let network = scope.network.then(|| Network::of(&host));
        let release = host.release().map(|release| release.to_string());
        let has_diagnostics = host.release() >= Some(FIRST_WITH_DIAGNOSTICS);
        Self { checks, copies, release, has_diagnostics, uses_gpu: scope.gpu, network }
    }
}
