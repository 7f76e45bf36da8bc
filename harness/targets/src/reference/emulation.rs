//! The real systems whose limits the reference can take on, so that CI covers them.

use gin_api::Backend;
use serde::{Deserialize, Serialize};
use strum::{EnumString, VariantNames};

/// At 0 an NVLink domain does not join nodes into one local team.
pub(crate) const MULTI_NODE_NVLINK: &str = "NCCL_MNNVL_ENABLE";
/// How many signals and counters a rank has on EFA-GDA.
pub(crate) const EFA_CELLS: i64 = 512;
/// EFA-GDA would go on for minutes past this, where the reference gives an error.
pub(crate) const EFA_LARGEST_ADD: u32 = 1 << 20;
const NVLINK_DOMAIN: usize = 72;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Emulation {
    /// No strong or VA signals, few cells, an Add that is many increments, and no flushAsync.
    EfaGda,
    /// One local team for up to 72 ranks, whatever their nodes.
    Nvl72,
    /// A library that grants one context, however many are asked for.
    OneContext,
}

impl Emulation {
    /// The backend that the reference reports.
    pub(crate) fn backend(emulation: Option<Self>) -> Backend {
        if emulation == Some(Self::EfaGda) { Backend::EFA_GDA } else { Backend::PROXY }
    }
}

/// The size of the equal NVLink domains that `ranks` ranks fill.
pub(crate) fn domain_size(ranks: usize) -> usize {
    (1..=NVLINK_DOMAIN).rfind(|size| ranks.is_multiple_of(*size)).unwrap_or(1)
}
