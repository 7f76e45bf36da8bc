//! The time that a case may take, given the job's size. `gin_api::budget` has memory and queue pairs.

use std::time::Duration;

/// The deadline of a case where the user names none. Connecting takes time for each peer.
pub fn default_deadline(ranks: usize) -> Duration {
    Duration::from_secs(60) + Duration::from_millis(500) * ranks.saturating_sub(64) as u32
}
