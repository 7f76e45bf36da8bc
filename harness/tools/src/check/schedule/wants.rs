//! The words that threads spin on, and the requests that would change them.

use std::collections::BTreeMap;

use gin_preload::check::event::Epoch;

use crate::check::schedule::held::{Held, Pending};
use crate::check::spans::{Bytes, bytes_at};
use crate::check::steps::{CELL_BYTES, CONSUMED_BYTES, Key, Party};

/// The most that the lanes of a warp load together.
const WIDEST_SPIN: u64 = 512;

/// By its party and its first byte.
pub type Word = (Party, u64);

#[derive(Default)]
pub struct Want {
    pub end: u64,
    pub last_epoch: Epoch,
    /// In how many epochs it has been seen since it was last served, and in how many of those since
    /// its party last did anything else.
    pub epochs: u32,
    pub calm_epochs: u32,
    /// The party's count of other doings, as of the last of those.
    pub progress: u64,
    /// How often it has been served with nothing else happening.
    pub servings: u32,
    /// What it was last served. Until that is over, its spinning shows nothing.
    pub awaits: Option<Key>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Remedy {
    Deliver,
    Complete,
}

/// For each of the words in `ripe`, which give where each ends, what would change it. Each list is in
/// the order of posting, for any one poster.
pub fn remedies<'a>(
    held: &'a Held,
    ripe: &BTreeMap<Word, u64>,
) -> BTreeMap<Word, Vec<(&'a Pending, Remedy)>> {
    let mut found: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for pending in held.all() {
        let mut offer = |party: Party, bytes: &Bytes, remedy| {
            let near =
                ripe.range((party, bytes.start.saturating_sub(WIDEST_SPIN))..(party, bytes.end));
            for (&word, _) in near.filter(|&(_, &end)| end > bytes.start) {
                found.entry(word).or_default().push((pending, remedy));
            }
        };
        let request = &pending.request;
        if !pending.is_delivered {
            request
                .destination()
                .into_iter()
                .for_each(|(owner, bytes)| offer(owner, bytes, Remedy::Deliver));
            if let Some(cell) = request.signal.and_then(|signal| signal.cell) {
                offer(request.peer, &bytes_at(cell, CELL_BYTES), Remedy::Deliver);
            }
        }
        if !pending.is_completed {
            offer(request.party(), &bytes_at(request.consumed, CONSUMED_BYTES), Remedy::Complete);
            if let Some(counter) = request.counter {
                offer(request.party(), &bytes_at(counter, CELL_BYTES), Remedy::Complete);
            }
        }
    }
    found
}
