//! The NCCL environment variables that the reference honours.

const DEFAULT_POOL: i64 = 1 << 19;
/// A pool size at or above this is clamped to the default.
const POOL_LIMIT: i64 = 1 << 24;

pub(crate) struct Settings {
    pub gin_enabled: bool,
    pub cross_nic: bool,
    pub max_contexts: Option<i32>,
    pub signal_pool: i32,
    pub counter_pool: i32,
}

impl Settings {
    pub fn from_env() -> Self {
        let number = |name| std::env::var(name).ok().and_then(|text| gin_api::number_in(&text));
        let pool = |name| {
            number(name).filter(|size| (0..POOL_LIMIT).contains(size)).unwrap_or(DEFAULT_POOL)
                as i32
        };
        Self {
            gin_enabled: number("NCCL_GIN_ENABLE") != Some(0),
            cross_nic: number("NCCL_CROSS_NIC") != Some(0),
            max_contexts: number("NCCL_GIN_NCONTEXTS")
                .and_then(|n| n.try_into().ok())
                .filter(|&n| n > 0),
            signal_pool: pool("NCCL_GIN_SIGNAL_POOL_SIZE"),
            counter_pool: pool("NCCL_GIN_COUNTER_POOL_SIZE"),
        }
    }
}
