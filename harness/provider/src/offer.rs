//! What a target is asked to run on, and what it offers there.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use gin_api::{Backend, Fault, Feature, Site, number_in};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use crate::variables::Variables;

/// The values of `--nic`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames,
)]
#[strum(serialize_all = "kebab-case")]
pub enum NicKind {
    /// The machine's own network.
    System,
    /// The suite's software NIC, in place of the library's network code.
    Soft,
    /// The suite's software InfiniBand adapter, beneath the library's own network code.
    SoftIb,
}

impl NicKind {
    /// Whether the suite provides it, and so can trace it, slow it and plant faults in it.
    pub fn is_soft(self) -> bool {
        self != Self::System
    }

    /// Whether a fault of the soft NIC can be planted in it. A queue pair has one peer, and knows
    /// nothing of a signal's strength.
    pub fn can_plant(self, fault: Fault) -> bool {
        match self {
            Self::System => false,
            Self::Soft => true,
            Self::SoftIb => !matches!(fault, Fault::WrongPeer | Fault::StrongAsWeak),
        }
    }
}

pub struct Situation<'a> {
    pub nic: NicKind,
    /// The shared library that holds the soft NIC's plugin. `None` in a worker, which holds it itself.
    pub nic_library: Option<&'a Path>,
    /// Whether hosts are split into nodes.
    pub virtual_nodes: bool,
    /// Whether some ranks take turns on one GPU.
    pub shares_gpus: bool,
    pub one_host: bool,
    /// Whether the user has set a variable, on any rank.
    pub is_set: &'a dyn Fn(&str) -> bool,
}

#[derive(Clone, Debug, Default)]
pub struct Offer {
    /// A case that needs any other feature skips.
    pub features: Vec<Feature>,
    /// The reason to give for such a skip, where there is more to say than the feature's name.
    pub why_not: BTreeMap<Feature, String>,
    /// The numbers of the backends that work here.
    pub backends: Vec<i64>,
    /// The name of each backend that it knows.
    pub backend_names: BTreeMap<i64, String>,
    /// The variables that make the library take each of those.
    pub backend_variables: BTreeMap<i64, Variables>,
    /// What a backend lacks, though the library has it.
    pub backend_lacks: BTreeMap<i64, Vec<Feature>>,
    /// How many signals and counters together a backend has on one device, if it has few.
    pub backend_cells: BTreeMap<i64, u64>,
    /// Why a backend is not among `backends`, where the NIC is not the reason.
    pub why_not_backend: BTreeMap<i64, &'static str>,
    /// What every worker needs in its environment. It overrides the user only where the NIC
    /// leaves no choice.
    pub variables: Variables,
    /// A gate that rules GIN out at 0 in this situation, though not in every one.
    pub off_switch: Option<OffSwitch>,
    /// Why no two ranks can be in one node, if they cannot.
    pub cannot_share_node: Option<String>,
    /// The faults that can be planted in the target itself.
    pub fault_site: Option<Site>,
    /// The variable that tells the library that the GPU needs a flush, if it has one. The software
    /// adapter then behaves as it would before such a GPU.
    pub flush_switch: Option<Switch>,
}

/// A variable that is off unless it is set to a number other than 0.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Switch {
    pub name: String,
    /// Its value in the library's configuration files.
    pub configured: Option<String>,
}

impl Switch {
    /// As the library will find it in this process.
    pub fn is_on(&self) -> bool {
        let value = std::env::var(&self.name).ok().or_else(|| self.configured.clone());
        value.and_then(|value| number_in(&value)).is_some_and(|value| value != 0)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct OffSwitch {
    pub gate: &'static str,
    /// What follows the setting in a skip's reason.
    pub says: &'static str,
}

impl Offer {
    /// Whether `backend` is the one that NCCL calls `meant`. RCCL has given such numbers to its own.
    pub fn is_backend(&self, backend: Backend, meant: Backend) -> bool {
        backend == meant && self.backend_names.get(&backend.0.into()) == Some(&meant.to_string())
    }

    pub fn backend_lacks(&self, backend: Backend, feature: Feature) -> bool {
        self.backend_lacks.get(&backend.0.into()).is_some_and(|lacks| lacks.contains(&feature))
    }

    /// Makes the library use the backend called `name`, and gives its number. `user` holds the
    /// user's own variables.
    pub fn choose_backend(&mut self, name: &str, nic: NicKind, user: &Variables) -> Result<i64> {
        let known = self.backend_names.iter().find(|(_, known)| *known == name);
        let (&number, _) = known.with_context(|| {
            let names: Vec<_> = self.backend_names.values().map(String::as_str).collect();
            format!("--backend {name:?} is not one of this target's: {}", names.join(", "))
        })?;
        if let Some(why) = self.why_not_backend.get(&number) {
            bail!("--backend {name} cannot be tested here: {why}");
        }
        ensure!(self.backends.contains(&number), "--backend {name} does not run on --nic {nic}");
        let settings = self.backend_variables.get(&number).cloned().unwrap_or_default();
        for (variable, value) in &settings {
            let Some(set) = user.get(variable) else { continue };
            let is_same_number = number_in(set).is_some_and(|set| number_in(value) == Some(set));
            ensure!(
                set == value || is_same_number,
                "--backend {name} means {variable}={value}, but that is set to {set:?}"
            );
        }
        self.variables.extend(settings);
        Ok(number)
    }
}
