//! Device communicators.

use std::ops::Range;

use anyhow::{Result, ensure};
use gin_kernels::abi::{Code, Connection, Granted, Resources, Step};

use crate::target::DevCommId;
use crate::{Test, validate};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DevComm {
    pub(crate) id: DevCommId,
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

impl Test<'_> {
    pub fn dev_comm(&mut self, resources: Resources) -> Result<DevComm> {
        validate::resources(&resources)?;
        self.doing("creating a devComm");
        let (id, granted) = self.comm()?.create_dev_comm(&resources)?;
        let has_gin = resources.connection != Connection::None;
        let contexts = if has_gin { granted.contexts as usize } else { 0 };
        ensure!(!has_gin || contexts > 0, "ncclDevCommCreate succeeded but gave no GIN context");
        let dev_comm = DevComm { id, resources, granted, contexts };
        self.dev_comms.push(dev_comm);
        Ok(dev_comm)
    }

    /// Destroys `gin` with its cells as they are.
    pub fn destroy(&mut self, gin: DevComm) -> Result<()> {
        self.doing("destroying a devComm");
        self.dev_comms.retain(|live| *live != gin);
        self.comm()?.destroy_dev_comm(gin.id)
    }

    /// Resets every cell. Some releases hand them to the next devComm, which must not fail for it.
    pub(crate) fn scrub(&mut self, gin: DevComm) -> Result<()> {
        let mut script = self.script(gin);
        for context in 0..gin.contexts {
            script.context(context).push(Code::ResetAll, Step::default());
        }
        self.launch(&script).map(drop)
    }
}
