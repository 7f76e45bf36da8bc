//! Noticing a lost host or a frozen process.
//!
//! Rank 0 calls the roll about once a second, and every supervisor and spawner answers. Silence is
//! counted in calls and not by the clock, so a job that is suspended as a whole loses nobody.

use std::time::{Duration, Instant};

use crate::process::halt::Halt;

/// A larger job calls less often, in proportion.
const RANKS_A_SECOND: usize = 4096;
/// How much longer than a case's deadline rank 0 waits for an answer, and the most that it waits.
const GRACE_SECONDS: u64 = 6;
const MOST_SECONDS: u64 = 30;
/// The others wait longer for rank 0, which also writes the files and must have time to end the job.
const RANK_0_GRACE_SECONDS: u64 = 9;

/// Says when the next call is due.
pub(crate) struct Ticker {
    pub seconds: u64,
    last: Instant,
}

impl Ticker {
    pub fn new(ranks: usize) -> Self {
        Self { seconds: ranks.div_ceil(RANKS_A_SECOND) as u64, last: Instant::now() }
    }

    pub fn tick(&mut self) -> bool {
        let is_due = self.last.elapsed().as_secs() >= self.seconds;
        if is_due {
            self.last = Instant::now();
        }
        is_due
    }
}

/// For how many seconds of listening each process has been silent, by rank.
pub(crate) struct RollCall {
    pub supervisors: Vec<u64>,
    pub spawners: Vec<u64>,
}

/// How long the others wait for rank 0, if a case may take `deadline`.
pub(crate) fn patience_with_rank_0(deadline: Duration) -> Duration {
    deadline + Duration::from_secs(RANK_0_GRACE_SECONDS)
}

impl RollCall {
    pub fn new(ranks: usize) -> Self {
        Self { supervisors: vec![0; ranks], spawners: vec![0; ranks] }
    }

    /// Counts `seconds` more of silence, and gives the halt if that is too much for any process.
    pub fn count(&mut self, seconds: u64, deadline: Duration) -> Option<Halt> {
        self.supervisors[1..].iter_mut().chain(&mut self.spawners).for_each(|it| *it += seconds);
        let patience =
            (deadline.as_secs() + GRACE_SECONDS).min(MOST_SECONDS).max(GRACE_SECONDS * seconds);
        // The processes of one host do not all miss the same call first.
        let silent =
            |all: &[u64]| (0..all.len()).filter(|&it| all[it] > patience / 2).collect::<Vec<_>>();
        self.spawners.iter().chain(&self.supervisors).any(|&it| it > patience).then(|| {
            match (silent(&self.supervisors), patience) {
                (ranks, seconds) if !ranks.is_empty() => Halt::SilentSupervisors { ranks, seconds },
                (_, seconds) => Halt::SilentSpawners { ranks: silent(&self.spawners), seconds },
            }
        })
    }
}
