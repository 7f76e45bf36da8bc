//! Device communicators.

use std::ops::Range;

use gin_kernels::abi::{Granted, Resources};

use crate::Api;
use crate::target::DevCommId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DevComm {
    pub(crate) id: DevCommId,
    pub(crate) api: Api,
    pub(crate) resources: Resources,
    pub granted: Granted,
    /// How many contexts it has: none without GIN.
    pub contexts: usize,
}

impl DevComm {
    pub(crate) fn signal_ids(&self) -> [Range<u64>; 2] {
        let Self { resources, granted, .. } = self;
        [ids(0, resources.signals), ids(granted.firstOwnSignal, resources.ownSignals)]
    }

    pub(crate) fn counter_ids(&self) -> [Range<u64>; 2] {
        let Self { resources, granted, .. } = self;
        [ids(0, resources.counters), ids(granted.firstOwnCounter, resources.ownCounters)]
    }
}

fn ids(first: u32, count: i32) -> Range<u64> {
    first.into()..u64::from(first) + count.max(0) as u64
}
