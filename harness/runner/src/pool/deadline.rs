//! How long a command to a group may take.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    /// For the whole command.
    pub whole: Duration,
    /// For a kernel, counted from the latest launch on any rank.
    pub kernel: Option<Duration>,
}

impl From<Duration> for Deadline {
    fn from(whole: Duration) -> Self {
        Self { whole, kernel: None }
    }
}

impl Deadline {
    /// When the first limit passes, and which that is. The command began at `start`, and `launch`
    /// is the latest launch if a kernel is running.
    pub fn next(self, start: Instant, launch: Option<Instant>) -> (Instant, Duration) {
        let whole = (start + self.whole, self.whole);
        launch.zip(self.kernel).map_or(whole, |(launch, limit)| whole.min((launch + limit, limit)))
    }
}
