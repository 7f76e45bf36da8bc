//! A rank's view of the other ranks and of its supervisor.

use std::fmt;

use gin_nic::faults::Condition;
use serde::{Deserialize, Serialize};

use crate::Finding;

/// Where the ranks are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub rank: usize,
    pub ranks: usize,
    /// Nodes, virtual or not, are runs of this many consecutive ranks.
    pub node_size: usize,
    /// The smallest distance at which every rank's partner is on another physical host, else 1.
    pub host_stride: usize,
}

/// What a rank is doing on the host. A report of a hang or a crash quotes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activity {
    /// Such as `running a kernel`. It is empty until a worker has begun.
    pub what: String,
    /// The point of the case's sweep, such as `bytes=4097`.
    pub params: String,
    pub is_on_split: bool,
}

impl Activity {
    pub fn new(what: &str) -> Self {
        Self { what: what.into(), ..Self::default() }
    }

    /// A finding's `activity`: all that is shown before the point of the sweep.
    pub fn name(&self) -> String {
        if self.params.is_empty() { self.to_string() } else { self.what.clone() }
    }
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.what)?;
        if !self.params.is_empty() {
            write!(f, " [{}]", self.params)?;
        }
        if self.is_on_split {
            f.write_str(", on the split communicator")?;
        }
        Ok(())
    }
}

/// What the engine needs of the process that it runs in.
pub trait Job: Send + Sync {
    fn placement(&self) -> &Placement;

    /// Every rank's bytes, by rank. If a rank never comes, the supervisor ends this process.
    fn all_gather(&self, mine: &[u8]) -> Vec<Vec<u8>>;

    fn barrier(&self) {
        self.all_gather(&[]);
    }

    /// Says what this rank is about to do, for the report of a hang.
    fn doing(&self, activity: Activity);

    fn record(&self, finding: Finding);

    /// Says that this rank is about to start kernels, or has, and waits for them until it next says
    /// what it is doing.
    fn launching(&self);

    /// Says that this rank's host has looked for something that only other ranks can bring, in a wait
    /// with no time limit, and has not found it.
    fn polled_in_vain(&self) {}

    /// Says whether the case that begins has [brief kernels](crate::Case::with_brief_kernels).
    fn expect_brief_kernels(&self, _are_brief: bool) {}

    /// Says that this rank is about to move data, or to do something else that may reach another.
    /// That is when a fault that is planted in a whole worker strikes.
    fn communicating(&self);

    /// Says that all that is left of this rank's case is to close its communicator.
    fn closing(&self) {}

    /// Says that this rank has compiled `done` of `total` pieces of device code. No deadline runs
    /// until it has them all.
    fn compiling(&self, done: usize, total: usize);

    /// Says whether the case that begins wants chaos from the soft NIC, even without `--chaos`.
    fn ask_for_chaos(&self, wanted: bool);

    /// How many regions the soft NIC holds, or 0 without it.
    fn nic_registrations(&self) -> usize;

    /// How many queue pairs the soft NIC has ever made, or 0 without it.
    fn nic_queue_pairs_made(&self) -> usize;

    /// The traffic classes in which the soft NIC has made connections since the last call, in order.
    fn take_nic_traffic_classes(&self) -> Vec<u32> {
        Vec::new()
    }

    /// Changes how this rank's soft NIC sends.
    fn set_nic_condition(&self, condition: Condition);
}
