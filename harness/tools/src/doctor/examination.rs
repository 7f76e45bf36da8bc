//! What one rank finds when it checks its own host.

use anyhow::Result;
use gin_device::copies::Copied;
use gin_provider::NicKind;
use gin_provider::doctor::loader::Loader;
use gin_provider::doctor::{Assessment, Check, Host};
use gin_provider::facts::{Machine, Toolkit, environment, sysroot};
use gin_provider::launcher::Launcher;
use gin_setup::{Choices, RankFacts};
use serde::{Deserialize, Serialize};

use crate::doctor::checks;
use crate::doctor::memcpy::time_host_copies;

pub(crate) const COPIES: &str = "copies";

/// Empty on a rank that will use no GPU.
#[derive(Default, Serialize, Deserialize)]
pub struct Examination {
    /// The target's, with the doctor's own checks added.
    pub(crate) assessment: Assessment,
    pub(crate) copies: Vec<Copied>,
    pub(crate) uses_gpu: bool,
    pub(crate) uses_network: bool,
}

impl Examination {
    /// Every job makes one, so that a library without GIN can be explained; only the doctor's is
    /// thorough. The first rank of each host also times copies of `copy_sizes` bytes.
    pub fn make(choices: &Choices, facts: &RankFacts, copy_sizes: &[u64]) -> Self {
        let Some(toolkit) = &facts.toolkit else { return Self::default() };
        let vendor = Some(toolkit.vendor);
        let resolved = choices.resolve(vendor).ok();
        // Where the choices contradict each other, the host is still checked for what it could run.
        let Some(target) = resolved.map(|it| it.target).or(choices.target_for(vendor)) else {
            return Self::default();
        };
        let uses_gpu = resolved.is_none_or(|it| it.vendor.is_some());
        let uses_network = target.nics().contains(&NicKind::System)
            && choices.nic.is_none_or(|nic| !nic.is_soft());
        let root = &sysroot();
        let environment = &environment();
        let launcher = Launcher::detect();
        let library_path = environment.get("LD_LIBRARY_PATH").map(String::as_str);
        let host = Host {
            root,
            machine: &facts.machine,
            interfaces: (root == "/").then_some(&facts.interfaces),
            toolkit,
            variables: &facts.variables,
            sources: &facts.sources,
            environment,
            lib: choices.lib.as_deref(),
            backend: choices.backend.as_deref(),
            loader: Loader::new(root, library_path, choices.examines),
            ranks: launcher.as_ref().and_then(|it| it.ranks).unwrap_or(1),
            uses_gpu,
            uses_network,
            adapter: choices.nic.and_then(|nic| choices.port_on(nic)),
            cpu_flag: &choices.cpu_flag(),
            thorough: choices.examines,
        };
        let mut assessment = target.assess(&host);
        checks::complete(&host, &mut assessment.checks);
        let mut examination = Self { assessment, copies: Vec::new(), uses_gpu, uses_network };
        let is_first_here = launcher.is_none_or(|it| it.rank_on_host.unwrap_or(it.rank) == 0);
        if is_first_here
            && !copy_sizes.is_empty()
            && let Err(error) = examination.time_copies(&facts.machine, toolkit, copy_sizes)
        {
            examination.assessment.checks.push(Check::blocker(COPIES, format!("{error:#}"), ""));
        }
        examination
    }

    /// The host's own copies are kept even if the GPUs' fail.
    fn time_copies(&mut self, machine: &Machine, toolkit: &Toolkit, sizes: &[u64]) -> Result<()> {
        self.copies = time_host_copies(machine, sizes)?;
        if toolkit.gpus.is_ok() {
            self.copies.extend(toolkit.time_copies(sizes)?);
        }
        Ok(())
    }
}
