//! What a target is asked to run on, and what it offers there.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use gin_api::{Backend, Fault, Feature, Site, number_in};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use crate::variables::Variables;

/// The variable in which the library is told a backend's number.
pub const BACKEND_VARIABLE: &str = "NCCL_GIN_TYPE";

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
    /// The values of `NCCL_GIN_TYPE` that work here.
    pub backends: Vec<i64>,
    /// The name of each value that it knows.
    pub backend_names: BTreeMap<i64, String>,
    /// For a value that it knows, those of `features` that this backend lacks all the same.
    pub backend_lacks: BTreeMap<i64, Vec<Feature>>,
    /// Why a value is not among `backends`, where the NIC is not the reason.
    pub why_not_backend: BTreeMap<i64, &'static str>,
    /// What every worker needs in its environment. It overrides the user only where the NIC
    /// leaves no choice.
    pub variables: Variables,
    /// A variable of its own that rules GIN out here when it is 0, and how to say so.
    pub off_switch: Option<(&'static str, &'static str)>,
    /// Why no two ranks can be in one node, if they cannot.
    pub cannot_share_node: Option<String>,
    /// The faults that can be planted in the target itself.
    pub fault_site: Option<Site>,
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
        if let Some(set) = user.get(BACKEND_VARIABLE) {
            ensure!(
                number_in(set) == Some(number),
                "--backend {name} means {BACKEND_VARIABLE}={number}, but that is set to {set:?}"
            );
        }
        self.variables.insert(BACKEND_VARIABLE.into(), number.to_string());
        Ok(number)
    }
}
