//! What a target is asked to run on, and what it offers there.

use std::collections::BTreeMap;
use std::path::Path;

use gin_api::{Feature, Site};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use crate::Variables;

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
}

impl NicKind {
    /// Whether the suite provides it, and so can trace it, slow it and plant faults in it.
    pub fn is_soft(self) -> bool {
        self != Self::System
    }
}

pub struct Situation<'a> {
    pub nic: NicKind,
    /// The shared library that holds the soft NIC. `None` in a worker, which holds it itself.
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
    /// What every worker needs in its environment. None of it overrides the user.
    pub variables: Variables,
    /// A variable of its own that rules GIN out here when it is 0, and how to say so.
    pub off_switch: Option<(&'static str, &'static str)>,
    /// Why no two ranks can be in one node, if they cannot.
    pub cannot_share_node: Option<String>,
    /// The faults that can be planted in the target itself.
    pub fault_site: Option<Site>,
}
