//! One worker of a group, as rank 0 sees it.

use gin_worker::protocol::Bytes;

use crate::process::orders::WorkerState;

/// What rank 0 knows of one worker during a command.
#[derive(Clone, Default)]
pub(crate) struct Member {
    pub gathering: Option<Bytes>,
    pub is_closing: bool,
    pub done: bool,
    pub is_in_kernel: bool,
    pub is_compiling: bool,
    /// The job was halted, and nothing is known of what it was doing.
    pub is_silent: bool,
    /// What it was doing when it was frozen.
    pub inspection: Option<WorkerState>,
    pub ending: Option<WorkerState>,
}

impl Member {
    /// Whether it can only go on when the other workers have come as far.
    pub fn waits_for_peers(&self) -> bool {
        self.done || self.gathering.is_some()
    }
}
