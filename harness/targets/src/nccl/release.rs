//! What each release of NCCL has. `kernels/device/releases.h` is the kernel's side of this.

use std::collections::BTreeMap;
use std::fmt;

use gin_api::Feature;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Release(pub u32, pub u32, pub u32);

/// The first release known to have each feature.
const ARRIVALS: [(Feature, Release); 40] = [
    (Feature::Graphs, Release::FIRST_WITH_GIN),
    (Feature::Communicators, Release::FIRST_WITH_GIN),
    (Feature::Log, Release::FIRST_WITH_GIN),
    (Feature::HostPuts, Release(2, 29, 2)),
    (Feature::CoopAny, Release(2, 29, 2)),
    (Feature::Abort, Release(2, 29, 7)),
    (Feature::Connections, Release(2, 29, 7)),
    (Feature::HostGraphs, Release(2, 30, 3)),
    (Feature::VersionedDevComms, Release(2, 30, 3)),
    (Feature::OwnQueuePairCount, Release(2, 30, 7)),
    (Feature::HostChannels, Release(2, 31, 2)),
    (Feature::ProxyThreads, Release(2, 31, 2)),
    (Feature::Recovery, Release(2, 29, 2)),
    (Feature::Suspension, Release(2, 29, 7)),
    (Feature::UnevenWindows, Release(2, 30, 3)),
    (Feature::CTimedWaits, Release(2, 32, 3)),
    (Feature::QueueTypes, Release(2, 32, 6)),
    (Feature::OutOfOrder, Release(2, 32, 6)),
    (Feature::PoolVariables, Release::FIRST_WITH_GIN),
    (Feature::Properties, Release(2, 29, 2)),
    (Feature::HostPointers, Release(2, 29, 2)),
    (Feature::TeamCount, Release(2, 29, 7)),
    (Feature::VaSignals, Release(2, 29, 7)),
    (Feature::OptFlags, Release(2, 29, 7)),
    (Feature::RailConnection, Release(2, 29, 7)),
    (Feature::ExclusiveContexts, Release(2, 29, 7)),
    (Feature::HybridBarrier, Release(2, 29, 7)),
    (Feature::Get, Release(2, 30, 3)),
    (Feature::TimedBarriers, Release(2, 30, 3)),
    (Feature::WorldBarrier, Release(2, 30, 3)),
    (Feature::TrafficClass, Release(2, 30, 3)),
    (Feature::Segments, Release(2, 30, 4)),
    (Feature::Strengths, Release(2, 30, 5)),
    (Feature::Fences, Release(2, 30, 5)),
    (Feature::SharingModes, Release(2, 30, 7)),
    (Feature::TimedWaits, Release(2, 31, 2)),
    (Feature::CustomStride, Release(2, 31, 2)),
    (Feature::BackendChoice, Release(2, 31, 2)),
    (Feature::GinOnlyWindows, Release(2, 32, 3)),
    (Feature::CustomArray, Release(2, 32, 6)),
];

/// The first release known to lack each feature that some earlier one has.
const DEPARTURES: [(Feature, Release); 3] = [
    (Feature::PoolVariables, Release(2, 30, 3)),
    (Feature::CoopAny, Release(2, 32, 6)),
    (Feature::CTimedWaits, Release(2, 32, 6)),
];

impl Release {
    pub const FIRST_WITH_GIN: Self = Self(2, 28, 7);
    pub const NEWEST_KNOWN: Self = Self(2, 32, 7);
    const FIRST_TO_SHARE_A_GPU: Self = Self(2, 30, 3);

    /// From `ncclGetVersion`.
    pub(crate) fn from_code(code: u32) -> Self {
        Self(code / 10000, code / 100 % 100, code % 100)
    }

    pub(crate) fn features(self) -> impl Iterator<Item = Feature> {
        ARRIVALS
            .into_iter()
            .map(|(feature, _)| feature)
            .filter(move |&it| self.why_not(it).is_none())
    }

    /// Each feature that only other releases have, with the reason to give for a skip.
    pub(crate) fn lacks(self) -> BTreeMap<Feature, String> {
        ARRIVALS.into_iter().filter_map(|(it, _)| Some((it, self.why_not(it)?))).collect()
    }

    fn why_not(self, feature: Feature) -> Option<String> {
        let release_in = |table: &[(Feature, Self)]| {
            table.iter().find(|(it, _)| *it == feature).map(|&(_, release)| release)
        };
        if let Some(when) = release_in(&DEPARTURES).filter(|&when| self >= when) {
            return Some(format!("needs {feature}, which NCCL {when} removed"));
        }
        let since = release_in(&ARRIVALS).filter(|&since| self < since)?;
        Some(format!("needs {feature}, new in NCCL {since}"))
    }

    /// The `ncclGinType_t` of each backend that it has.
    pub fn backends(self) -> Vec<i64> {
        let since = [
            (2, Self::FIRST_WITH_GIN),
            (3, Self::FIRST_WITH_GIN),
            (4, Self(2, 30, 5)),
            (5, Self(2, 31, 2)),
        ];
        since.iter().filter(|(_, since)| self >= *since).map(|(backend, _)| *backend).collect()
    }

    /// Why two ranks of one node cannot use the same GPU, if they cannot.
    pub fn objection_to_sharing(self) -> Option<String> {
        (self < Self::FIRST_TO_SHARE_A_GPU).then(|| {
            format!(
                "needs two ranks of a node on one GPU, new in NCCL {}",
                Self::FIRST_TO_SHARE_A_GPU
            )
        })
    }

    /// The variable that names the plugin behind the proxy backend.
    pub fn plugin_variable(self) -> &'static str {
        if self >= Self(2, 30, 5) {
            "NCCL_RMA_PLUGIN"
        } else if self >= Self(2, 29, 7) {
            "NCCL_GIN_PLUGIN"
        } else {
            "NCCL_NET_PLUGIN"
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A case would otherwise ask the kernel for a call that it was built without.
    #[test]
    fn the_kernel_gains_each_call_in_the_same_release() {
        let header = include_str!("../../../../kernels/device/releases.h");
        let mut compared = 0;
        for (feature, Release(major, minor, patch)) in ARRIVALS {
            let name = format!("#defineHAS{feature:?}SINCE").to_uppercase();
            for line in header.lines().map(|line| line.replace([' ', '_'], "").to_uppercase()) {
                if let Some(since) = line.strip_prefix(&name) {
                    assert_eq!(since, format!("({major},{minor},{patch})"), "{feature:?}");
                    compared += 1;
                }
            }
        }
        assert!(compared >= 14, "{compared}");
    }
}
