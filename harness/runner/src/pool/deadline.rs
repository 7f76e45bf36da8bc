//! How long a command to a group may take, and why one is given up.

use std::fmt;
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

/// Why a command was given up, and how long it had run.
#[derive(Clone, Copy)]
pub enum Cutoff {
    Deadline(Duration),
    /// Nothing could end the ranks' waits.
    Standstill(Duration),
    /// The job was halted.
    Interruption(Duration),
}

impl fmt::Display for Cutoff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounded = |time: &Duration, parts: f64| (time.as_secs_f64() * parts).floor() / parts;
        match self {
            Self::Deadline(time) => write!(f, "timed out after {} s", time.as_secs_f64()),
            // Expectation files know a hang by these words.
            Self::Standstill(time) => write!(f, "timed out after {} s", rounded(time, 10.0)),
            Self::Interruption(time) => write!(f, "interrupted after {} s", rounded(time, 1000.0)),
        }
    }
}
