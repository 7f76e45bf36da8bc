//! What rank 0 tells each rank's spawner, and what it hears back.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gin_worker::Snapshot;
use gin_worker::protocol::{Command, Message};
use serde::{Deserialize, Serialize};

/// Orders and notices go with the number of the group whose worker they are about.
pub type GroupId = u64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerCommandLine {
    pub executable: PathBuf,
    /// The name of the target that it loads.
    pub target: String,
    pub environment: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Order {
    /// Start a worker. Exactly one [`Notice::Ended`] will follow.
    Start {
        command_line: WorkerCommandLine,
        trace: bool,
    },
    Tell(Command),
    /// Say what the worker has done in this round of the search for a standstill.
    TakePulse {
        round: u64,
    },
    /// Note what the worker is doing, before any peer is killed and disturbs it.
    Inspect,
    /// Kill the worker, if it still lives.
    Stop,
    /// Answer with [`Notice::Present`], however busy. It is about no group.
    CallRoll,
    /// When the supervisor has gone, see that the launcher with this process id ends.
    EndLauncher(i32),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Notice {
    Said(Message),
    /// The end of what the worker has printed since the last such notice.
    Printed(String),
    /// The worker's events since the last such notice, and how many before them were lost.
    Traced {
        events: Vec<gin_nic::trace::TraceEvent>,
        lost: u64,
    },
    Pulse(Pulse),
    /// What the worker is doing. It is frozen, and still has to be killed.
    Inspected(WorkerState),
    Ended(WorkerState),
    Present,
}

/// What a worker has done since a round began; see [`crate::pool::standstill`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pulse {
    Moved,
    /// Nothing has moved, but something is under way or has not had its turn.
    Unsure,
    /// All that could move has had its turn, and has not.
    Idle {
        /// Whether its case waited meanwhile, for its kernels or by polling.
        has_waited: bool,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WorkerState {
    /// How it died, unless the spawner killed it.
    pub death: Option<String>,
    /// The name of the signal that it died by, if it did so.
    pub signal: Option<String>,
    /// Whether a signal or a debugger had stopped it.
    pub was_stopped: bool,
    pub snapshot: Snapshot,
}
