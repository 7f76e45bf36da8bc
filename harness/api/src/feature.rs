//! Things that some targets, releases or NICs lack.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray)]
pub enum Feature {
    Properties,
    HostPointers,
    TeamCount,
    VaSignals,
    OptFlags,
    RailConnection,
    ExclusiveContexts,
    HybridBarrier,
    Get,
    SharingModes,
    TimedBarriers,
    WorldBarrier,
    TrafficClass,
    Strengths,
    Fences,
    TimedWaits,
    CustomStride,
    BackendChoice,
    CustomArray,
    GinOnlyWindows,
    PoolVariables,
    ProxyBackend,
    SoftNic,
    Channel,
    FullConnection,
    StrongSignals,
    AtomicAdds,
    FlushAsync,
    GinCollectives,
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Properties => "ncclCommQueryProperties",
            Self::HostPointers => "window pointers on the host",
            Self::TeamCount => "nLsaTeams",
            Self::VaSignals => "VA signals",
            Self::OptFlags => "optFlags",
            Self::RailConnection => "ginConnectionType",
            Self::ExclusiveContexts => "exclusive contexts",
            Self::HybridBarrier => "an ncclBarrierSession that compiles",
            Self::Get => "get and flushAsync",
            Self::SharingModes => "all three resource sharing modes",
            Self::TimedBarriers => "timed barriers",
            Self::WorldBarrier => "worldGinBarrierCount",
            Self::TrafficClass => "ginTrafficClass",
            Self::Strengths => "strong and weak actions",
            Self::Fences => "barrier fences and barrier functions",
            Self::TimedWaits => "timed waits",
            Self::CustomStride => "ginCustomStride",
            Self::BackendChoice => "ginType and useRuntimeVersion",
            Self::CustomArray => "ginCustomArray",
            Self::GinOnlyWindows => "NCCL_WIN_GIN_ONLY",
            Self::PoolVariables => "NCCL_GIN_SIGNAL_POOL_SIZE and NCCL_GIN_COUNTER_POOL_SIZE",
            Self::ProxyBackend => "the proxy backend",
            Self::SoftNic => "the soft NIC",
            Self::Channel => "the reference's proxy channel",
            Self::FullConnection => "a full connection",
            Self::StrongSignals => "strong signals",
            Self::AtomicAdds => "a signal Add that is one 64-bit operation",
            Self::FlushAsync => "a flushAsync that can be waited for",
            Self::GinCollectives => "collectives that use GIN",
        })
    }
}
