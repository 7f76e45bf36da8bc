//! How adapters, and places in their registered memory, are named.

use std::ops::Range;

/// An adapter's number among those that it can reach. In a job it is the rank.
pub type Address = u32;

/// What messages and traces call the two ends of a link. Where several jobs share the addresses,
/// those are not the ranks.
#[derive(Clone, Copy, Debug)]
pub struct Ranks {
    pub own: u32,
    pub peer: u32,
}

/// Names a region of one adapter.
pub type Key = u32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub key: Key,
    /// The region's first byte has its base as its address.
    pub address: u64,
}

impl Location {
    pub(crate) fn advanced(self, bytes: u64) -> Self {
        Self { address: self.address.wrapping_add(bytes), ..self }
    }
}

/// An entry of a gather or scatter list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub at: Location,
    pub bytes: u64,
}

pub(crate) fn total_bytes(spans: &[Span]) -> u64 {
    spans.iter().fold(0, |sum, span| sum.saturating_add(span.bytes))
}

/// Where `bytes` bytes from `position` on of the list's message lie, and which of them lie there.
pub(crate) fn pieces(
    spans: &[Span],
    position: u64,
    bytes: usize,
) -> impl Iterator<Item = (Location, Range<usize>)> {
    // A peer's reply may name any position, and a program any lengths.
    let end = position.saturating_add(bytes as u64);
    let mut next = 0u64;
    spans.iter().filter_map(move |span| {
        let start = next;
        next = next.saturating_add(span.bytes);
        let (from, to) = (start.max(position), next.min(end));
        let place = || (from - position) as usize..(to - position) as usize;
        (from < to).then(|| (span.at.advanced(from - start), place()))
    })
}
