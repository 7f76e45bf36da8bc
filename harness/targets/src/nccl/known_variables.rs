//! The library's variables, as the harness must know them. The reference obeys the same.

use gin_api::{Feature, GinUse};
use gin_provider::{Effect, Gate, KnownVariables, Preset, When};

/// The library is told a backend's number in this.
pub(crate) const BACKEND_VARIABLE: &str = "NCCL_GIN_TYPE";
pub(crate) const GIN_ENABLE: &str = "NCCL_GIN_ENABLE";
pub(crate) const CONTEXTS: &str = "NCCL_GIN_NCONTEXTS";
pub(crate) const CROSS_NIC: &str = "NCCL_CROSS_NIC";
pub(crate) const SIGNAL_POOL: &str = "NCCL_GIN_SIGNAL_POOL_SIZE";
pub(crate) const COUNTER_POOL: &str = "NCCL_GIN_COUNTER_POOL_SIZE";
pub(crate) const TEAM_SIZE: &str = "NCCL_LSA_TEAM_SIZE";
/// At 0 the library's own collectives do without GIN.
pub(crate) const GIN_COLLECTIVES: &str = "NCCL_SYM_GIN_KERNELS_ENABLE";
/// RCCL runs GIN within one host only if this is on.
pub(crate) const INTRANET: &str = "RCCL_ENABLE_INTRANET";
/// The one variable of a GPU's runtime that is set for the library, unless the user has set it.
pub(crate) const SCRATCH_VARIABLE: &str = "HSA_NO_SCRATCH_RECLAIM";

const VERBOSE: Preset = Preset { name: "NCCL_DEBUG", value: "INFO" };

pub(crate) static VARIABLES: KnownVariables = KnownVariables {
    prefixes: &["NCCL_", "RCCL_"],
    others: &[SCRATCH_VARIABLE],
    gates: &GATES,
    host_id: Some("NCCL_HOSTID"),
    interfaces: Some("NCCL_SOCKET_IFNAME"),
    no_shared_memory: Some("NCCL_SHM_DISABLE"),
    verbose: Some(VERBOSE),
    full_log: &[
        VERBOSE,
        Preset { name: "NCCL_DEBUG_SUBSYS", value: "INIT,NET,TUNING" },
        // An empty name means standard output.
        Preset { name: "NCCL_DEBUG_FILE", value: "" },
    ],
};

const GATES: [Gate; 13] = [
    Gate {
        name: GIN_ENABLE,
        effect: Effect::RulesOutUse { from: GinUse::Rail, says: "turns GIN off" },
    },
    Gate {
        name: "NCCL_CUMEM_ENABLE",
        effect: Effect::RulesOutUse {
            from: GinUse::WindowsOnly,
            says: "turns symmetric memory off",
        },
    },
    Gate { name: BACKEND_VARIABLE, effect: Effect::ChoosesBackend },
    // Where it matters, it is the offer's `off_switch`.
    Gate { name: INTRANET, effect: Effect::None },
    Gate { name: CONTEXTS, effect: Effect::LimitsContexts },
    Gate {
        name: CROSS_NIC,
        effect: Effect::RulesOutUse { from: GinUse::Full, says: "allows only rail connections" },
    },
    Gate { name: SIGNAL_POOL, effect: Effect::None },
    Gate { name: COUNTER_POOL, effect: Effect::None },
    Gate { name: TEAM_SIZE, effect: Effect::LimitsTeam },
    Gate { name: "NCCL_MNNVL_ENABLE", effect: Effect::None },
    Gate {
        name: GIN_COLLECTIVES,
        effect: Effect::RulesOutFeatures {
            when: When::Zero,
            features: &[Feature::GinCollectives],
            says: "turns them off",
        },
    },
    Gate { name: "NCCL_RMA_DISABLE", effect: rules_out_host_puts(When::NotZero) },
    Gate { name: "NCCL_NUM_RMA_CTX", effect: rules_out_host_puts(When::Zero) },
];

const fn rules_out_host_puts(when: When) -> Effect {
    let features = &[Feature::HostPuts, Feature::HostChannels, Feature::HostGraphs];
    Effect::RulesOutFeatures { when, features, says: "turns host-side puts off" }
}
