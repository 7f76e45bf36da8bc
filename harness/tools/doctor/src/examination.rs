//! What one rank finds when it checks its own host.

use anyhow::Result;
use gin_device::copies::Copied;
use gin_nccl::Install;
use gin_runner::process::launcher::Launcher;
use gin_setup::{Choices, RankFacts};
use serde::{Deserialize, Serialize};

use crate::check::{Check, Level};
use crate::memcpy::time_host_copies;
use crate::preconditions::Preconditions;

pub(crate) const COPIES: &str = "copies";

/// Empty on a rank that will use no GPU.
#[derive(Default, Serialize, Deserialize)]
pub struct Examination {
    pub(crate) checks: Vec<Check>,
    pub(crate) copies: Vec<Copied>,
    /// The version of the vendor's library, if that was found.
    pub(crate) release: Option<String>,
}

impl Examination {
    /// Every job makes one, so that a library without GIN can be explained; only the doctor's is
    /// thorough. The first rank of each host also times copies of `copy_sizes` bytes.
    pub fn make(choices: &Choices, facts: &RankFacts, copy_sizes: &[u64]) -> Self {
        let RankFacts { toolkit: Some(toolkit), machine, variables, .. } = facts else {
            return Self::default();
        };
        let install = &Install::find(toolkit.vendor, choices.lib.as_deref())
            .map_err(|error| format!("{error:#}"));
        let (cpu_flag, thorough) = (&choices.cpu_flag(), choices.examines);
        let mut checks =
            Preconditions { machine, toolkit, install, cpu_flag, variables, thorough }.checks();
        let is_first_here =
            Launcher::detect().is_none_or(|it| it.place_on_host().0.unwrap_or(it.rank) == 0);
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
        Self { checks, copies, release: install.as_ref().ok().map(|it| it.release.to_string()) }
    }
}
