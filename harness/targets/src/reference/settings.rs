//! What the reference makes of NCCL's environment variables, and of the system that it emulates.

use std::ops::Range;

use gin_api::{Backend, Placement};

use crate::nccl::known_variables::{CONTEXTS, CROSS_NIC, GIN_COLLECTIVES, GIN_ENABLE, TEAM_SIZE};
pub(crate) use crate::nccl::known_variables::{COUNTER_POOL, SIGNAL_POOL};
use crate::reference::emulation::{Emulation, MULTI_NODE_NVLINK, domain_size};

/// Any other size is replaced by the default.
pub(crate) const POOL_SIZES: Range<i64> = 0..1 << 24;
const MAX_CONNECTIONS: i64 = 4;
const DEFAULT_POOL: i64 = 1 << 19;

pub(crate) struct Settings {
    pub spin: bool,
    pub gin_enabled: bool,
    pub cross_nic: bool,
    pub max_contexts: Option<i32>,
    /// A count of contexts is rounded up to a multiple of this.
    pub connections: i32,
    pub signal_pool: i32,
    pub counter_pool: i32,
    pub backend: Backend,
    /// How many consecutive ranks map each other's windows.
    pub lsa_size: usize,
    pub gin_collectives: bool,
}

pub(crate) fn number(variable: &str) -> Option<i64> {
    gin_api::number_in(&std::env::var(variable).ok()?)
}

impl Settings {
    pub fn new(spin: bool, emulation: Option<Emulation>, placement: &Placement) -> Self {
        let in_domain = emulation == Some(Emulation::Nvl72) && number(MULTI_NODE_NVLINK) != Some(0);
        let node_size = if in_domain { domain_size(placement.ranks) } else { placement.node_size };
        let limit = number(TEAM_SIZE).unwrap_or(0).unsigned_abs() as usize;
        let divides_both = |size: &usize| [node_size, limit].iter().all(|it| it % size == 0);
        let pool = |variable| {
            number(variable).filter(|size| POOL_SIZES.contains(size)).unwrap_or(DEFAULT_POOL) as i32
        };
        Self {
            spin,
            gin_enabled: number(GIN_ENABLE) != Some(0),
            cross_nic: number(CROSS_NIC) != Some(0),
            max_contexts: number(CONTEXTS)
                .and_then(|n| n.try_into().ok())
                .filter(|&n| n > 0)
                .or((emulation == Some(Emulation::OneContext)).then_some(1)),
            connections: number("NCCL_GIN_NCONNECTIONS").unwrap_or(1).clamp(1, MAX_CONNECTIONS)
                as i32,
            signal_pool: pool(SIGNAL_POOL),
            counter_pool: pool(COUNTER_POOL),
            backend: Emulation::backend(emulation),
            lsa_size: (1..=node_size).rfind(divides_both).unwrap_or(1),
            gin_collectives: number(GIN_COLLECTIVES) != Some(0),
        }
    }

    pub fn is_efa(&self) -> bool {
        self.backend == Backend::EFA_GDA
    }
}
