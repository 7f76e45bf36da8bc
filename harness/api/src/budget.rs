//! What one rank may spend on a case, however many ranks the job has.

use crate::Test;

/// Device memory in windows. The opt-in cases are exempt.
pub const MEMORY_BYTES: u64 = 256 << 20;
/// In a job of up to this many ranks, a case may also reserve 4 GiB of which it touches little.
pub const SPARSE_RANKS: usize = 16;
/// The queue pairs of one devComm, counted as GDAKI makes them. Only a devComm of one context, the
/// least that any program has, may go above it.
pub const QUEUE_PAIRS: usize = 16_384;
/// A window with a part for each rank. A case has up to four.
const SHARED_WINDOW_BYTES: u64 = MEMORY_BYTES / 4;

/// Counters take two more queue pairs for each context and peer.
pub fn queue_pairs_per_context(peers: usize, has_counters: bool) -> usize {
    peers * if has_counters { 3 } else { 1 }
}

/// How many contexts a devComm can have within the budget.
pub fn most_contexts(peers: usize, has_counters: bool) -> usize {
    (QUEUE_PAIRS / queue_pairs_per_context(peers, has_counters).max(1)).max(1)
}

/// The reason to skip a case that needs `contexts` contexts, if they are over the budget.
pub fn objection_to(contexts: usize, peers: usize, has_counters: bool) -> Option<String> {
    (contexts > most_contexts(peers, has_counters)).then(|| {
        format!(
            "needs {contexts} contexts, which take {} queue pairs on each rank of this job; \
             the budget is {QUEUE_PAIRS}",
            contexts * queue_pairs_per_context(peers, has_counters)
        )
    })
}

impl Test<'_> {
    /// `bytes`, or fewer if a window with that many for each rank would be over the budget.
    pub fn bytes_per_rank(&self, bytes: u64) -> u64 {
        let most = (SHARED_WINDOW_BYTES / self.ranks() as u64).max(8);
        bytes.min(1 << most.ilog2())
    }
}
