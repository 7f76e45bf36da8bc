//! The schedules: when each request that the NIC holds is completed and delivered.
//!
//! All are within the contract. The worst that it allows is to do nothing until somebody waits, and
//! then as little as will do:
//!
//! - A request is delivered when a thread spins on its signal or its data, or when a strong signal that
//!   covers it is. It is completed when a thread spins on its counter, or in a flush.
//! - Of the requests that would change that word, one is released, and the next only if the thread still
//!   spins. That happens once the rest of its rank has come to a stop, and so has done all that it would
//!   without waiting.
//!
//! Such care is slow, so it has a budget. Past that, a wait gets all that it may need at once.
//!
//! No legal program may hang. So whatever is held also goes when the whole job has been quiet, when it
//! is old, and before a process takes memory away.

mod held;
mod scheduler;
mod wants;

use serde::{Deserialize, Serialize};

pub use scheduler::Scheduler;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Schedule {
    /// Everything at once. It takes a program down the paths that a fast network would.
    Prompt,
    /// Everything as late as it may be, and the newest first. Only a put with no signal lands when it
    /// completes, so that a program which counts on that runs on, and shows its other mistakes too.
    Late,
    /// Without that exception, and with one rank's traffic last of all, so that the others run ahead.
    SlowRank,
}

impl Schedule {
    const ALL: [Self; 3] = [Self::Prompt, Self::Late, Self::SlowRank];
    /// So many seeds in a row give each.
    pub const COUNT: usize = Self::ALL.len();

    pub fn of(seed: u64) -> Self {
        Self::ALL[(seed % Self::COUNT as u64) as usize]
    }

    /// Whether it keeps a put back until somebody waits for it.
    pub fn holds(self) -> bool {
        self != Self::Prompt
    }
}
