//! The NCCL environment variables that the reference honours.

use std::ops::Range;

pub(crate) const SIGNAL_POOL: &str = "NCCL_GIN_SIGNAL_POOL_SIZE";
pub(crate) const COUNTER_POOL: &str = "NCCL_GIN_COUNTER_POOL_SIZE";
/// Any other size is replaced by the default.
pub(crate) const POOL_SIZES: Range<i64> = 0..1 << 24;
const DEFAULT_POOL: i64 = 1 << 19;

pub(crate) struct Settings {
    pub spin: bool,
    pub gin_enabled: bool,
    pub cross_nic: bool,
    pub max_contexts: Option<i32>,
    pub signal_pool: i32,
    pub counter_pool: i32,
}

pub(crate) fn number(variable: &str) -> Option<i64> {
    gin_api::number_in(&std::env::var(variable).ok()?)
}

impl Settings {
    pub fn new(spin: bool) -> Self {
        let pool = |variable| {
            number(variable).filter(|size| POOL_SIZES.contains(size)).unwrap_or(DEFAULT_POOL) as i32
        };
        Self {
            spin,
            gin_enabled: number("NCCL_GIN_ENABLE") != Some(0),
            cross_nic: number("NCCL_CROSS_NIC") != Some(0),
            max_contexts: number("NCCL_GIN_NCONTEXTS")
                .and_then(|n| n.try_into().ok())
                .filter(|&n| n > 0),
            signal_pool: pool(SIGNAL_POOL),
            counter_pool: pool(COUNTER_POOL),
        }
    }
}
