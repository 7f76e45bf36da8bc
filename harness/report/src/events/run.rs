//! What a report says of the run as a whole.

use std::collections::BTreeMap;
use std::time::Instant;

use gin_api::{Fault, Support};
use gin_nic::verbs::{Link, Mtu};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CaseResult, InterruptedCase, seconds};

/// A host that the evidence points at.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Suspect {
    pub host: String,
    /// Those of its ranks that the evidence is about, in order.
    pub ranks: Vec<usize>,
    /// The evidence, in one line.
    #[schemars(length(min = 1))]
    pub why: String,
}

/// The hardware that one rank's workers used.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RankDevices {
    /// The PCI bus id of its GPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<String>,
    /// The names of its RDMA devices or network interfaces.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nics: Vec<String>,
}

/// Cases that may not skip.
///
/// No release or backend has everything, so a case that skips for such a lack is excused, unless the
/// filter is its id. A filter that is no set must still have some case that ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    pub filter: String,
    /// The ids that it matches, of those that the command line selects.
    pub cases: Vec<String>,
}

/// What one host has.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct MachineSummary {
    pub host: String,
    pub cpus: usize,
    pub numa_nodes: usize,
    pub memory_bytes: u64,
    /// The model of each GPU that the run could use.
    pub gpus: Vec<String>,
    /// The name of each RDMA device.
    pub nics: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = [
    "target", "target_version", "device", "nic", "backend", "ranks", "hosts", "seed", "fault",
    "chaos", "seconds", "complete",
]))]
pub struct Run {
    /// Empty, like the device and the NIC, if the run ended before it was settled.
    pub target: String,
    pub target_version: String,
    #[schemars(extend("enum" = ["cuda", "hip", "host", ""]))]
    pub device: String,
    #[schemars(extend("enum" = ["system", "soft", "soft-ib", ""]))]
    pub nic: String,
    /// What the software adapter's port is. Absent on other NICs, and where an earlier release had `ib`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
    /// That port's MTU in bytes. Absent on other NICs, and where an earlier release had 4096.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mtu: Option<u16>,
    /// Null if the user's settings turned GIN off.
    pub backend: Option<String>,
    /// The system whose limits the reference took on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub emulate: Option<String>,
    /// What the library said that it supports. Absent if the user's settings turned GIN off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub support: Option<Support>,
    /// The size of the library's local team, with the ranks spread as far as they can be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub local_team: Option<usize>,
    #[schemars(range(min = 1))]
    pub ranks: usize,
    pub hosts: usize,
    pub seed: u64,
    #[schemars(with = "Option<String>")]
    pub fault: Option<Fault>,
    pub chaos: bool,
    #[schemars(range(min = 0))]
    pub seconds: f64,
    /// Whether every selected case has a verdict.
    pub complete: bool,
    /// Why it is not complete, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut_short: Option<String>,
    /// Why the run ended without the verdicts that were asked of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// That of gin-tests. Absent until the run has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_status: Option<u8>,
    /// The case that was running when the run was stopped. It has no verdict, and may be healthy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<InterruptedCase>")]
    pub interrupted: Option<Box<CaseResult>>,
    /// Likeliest first. Empty where the evidence points at no host.
    pub suspects: Vec<Suspect>,
    pub suite_version: String,
    /// The name of each rank's host.
    pub rank_hosts: Vec<String>,
    /// By rank, or empty if that is not known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rank_devices: Vec<RankDevices>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<String>,
    pub virtual_nodes: bool,
    /// The gates that the user set.
    pub gates: BTreeMap<String, i64>,
    /// All of the target's variables that the user has set on rank 0, less those that look like secrets.
    pub variables: BTreeMap<String, String>,
    /// The configuration file that sets each of those that the environment does not.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variable_files: BTreeMap<String, String>,
    /// The gate that turned GIN off, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turned_off_by: Option<String>,
    /// googletest's variables, where they took the place of a flag.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub inherited: BTreeMap<String, String>,
    /// What `--require` or a rerun asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub required: Vec<Requirement>,
    pub machines: Vec<MachineSummary>,
    /// What the suite set in every worker, because the user had not.
    pub environment: BTreeMap<String, String>,
}

impl Run {
    /// That of the software adapter's port, whether or not the report has it.
    pub fn link(&self) -> Option<String> {
        self.link.clone().or_else(|| self.is_on_adapter().then(|| Link::default().to_string()))
    }

    /// That of the software adapter's port, whether or not the report has it.
    pub fn mtu(&self) -> Option<u16> {
        self.mtu.or_else(|| self.is_on_adapter().then(|| Mtu::default().bytes()))
    }

    fn is_on_adapter(&self) -> bool {
        self.nic == "soft-ib"
    }

    /// How the port differs from the default, such as `roce, MTU 1024`.
    pub fn unusual_port(&self) -> Option<String> {
        let link = self.link.clone().filter(|link| *link != Link::default().to_string());
        let mtu = self.mtu.filter(|mtu| *mtu != Mtu::default().bytes());
        let parts = Vec::from_iter(link.into_iter().chain(mtu.map(|mtu| format!("MTU {mtu}"))));
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    /// Such as `system NIC`, or `soft-ib NIC (roce)`.
    pub fn nic_in_words(&self) -> String {
        let port = self.unusual_port().map(|port| format!(" ({port})"));
        format!("{} NIC{}", self.nic, port.unwrap_or_default())
    }

    /// Notes how long a tool has worked since `start`, and the error that cut it short.
    pub fn close(&mut self, start: Instant, result: &anyhow::Result<()>) {
        (self.seconds, self.complete) = (seconds(start.elapsed()), result.is_ok());
        self.cut_short = result.as_ref().err().map(|error| format!("{error:#}"));
    }

    /// The complaint if a configuration file turned GIN off. Unlike a variable in the environment,
    /// that is seldom the choice of whoever runs the suite.
    pub fn turned_off_by_file(&self) -> Option<String> {
        let name = self.turned_off_by.as_ref()?;
        let (value, file) = (self.gates.get(name)?, self.variable_files.get(name)?);
        Some(format!(
            "GIN was not tested: {file} sets {name}={value}; change it there, or override it in the \
             environment"
        ))
    }

    /// Why the run cannot be green, whatever its cases' verdicts.
    pub fn problem(&self) -> Option<&str> {
        let unfinished = (!self.complete).then_some("the run did not finish");
        self.error.as_deref().or(self.cut_short.as_deref()).or(unfinished)
    }
}
