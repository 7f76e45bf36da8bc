//! Bytes that any rank can recompute.

use gin_kernels::abi::Content;

/// What a range of memory holds or should hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Data {
    /// A hash of the seed, these fields and each byte's offset from `origin`.
    Pattern {
        rank: usize,
        allocation: u64,
        round: u64,
        origin: u64,
    },
    Bytes(Vec<u8>),
    /// Not for the host to judge.
    Anything,
}

/// Each round more makes it likelier that a corrupt byte passes for an old one.
const ROUNDS_RECALLED: u64 = 12;

/// What a destination holds after a lost race. A byte may fit several by chance, and is then taken for the
/// least. So of many bytes the greatest is reported, which no chance can have raised.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Leftover {
    EarlierRound,
    Nothing,
    /// The source was read after it had been rewritten.
    NextRound,
}

impl Data {
    /// The low `bytes` bytes of `value`.
    pub fn value(value: u64, bytes: u64) -> Self {
        Self::Bytes(value.to_le_bytes()[..bytes as usize].to_vec())
    }

    /// The same pattern as [`crate::Script::fill`] rewrites it in `round`.
    pub fn round(mut self, new_round: u64) -> Self {
        if let Self::Pattern { round, .. } = &mut self {
            *round = new_round;
        }
        self
    }

    pub(crate) fn author(&self) -> Option<usize> {
        match self {
            Self::Pattern { rank, .. } => Some(*rank),
            _ => None,
        }
    }

    /// The kernel's form of a pattern, or of at most eight bytes.
    pub(crate) fn content(&self, seed: u64) -> Content {
        match self {
            Self::Pattern { rank, allocation, round, origin } => {
                let key = [*rank as u64, *allocation, *round].into_iter().fold(seed, word);
                Content { key, origin: *origin, literal: false }
            }
            Self::Bytes(bytes) if bytes.len() <= 8 => {
                let key = bytes.iter().rev().fold(0, |key, &byte| key << 8 | u64::from(byte));
                Content { key, origin: 0, literal: true }
            }
            _ => panic!("a kernel takes only patterns and values of up to 8 bytes"),
        }
    }

    /// Writes the bytes from `offset` on. `Anything` leaves `into` as it is.
    pub(crate) fn render(&self, seed: u64, offset: u64, into: &mut [u8]) {
        match self {
            Self::Pattern { origin, .. } => render(self.content(seed).key, origin + offset, into),
            Self::Bytes(bytes) => into.copy_from_slice(&bytes[offset as usize..][..into.len()]),
            Self::Anything => {}
        }
    }

    /// Whether a transfer of this data that was late or read late leaves `seen` at `offset`.
    pub(crate) fn leftover(&self, seed: u64, offset: u64, seen: u8) -> Option<Leftover> {
        let round = if let Self::Pattern { round, .. } = self { *round } else { 0 };
        let byte_in = |round| self.clone().round(round).byte(seed, offset);
        if (round.saturating_sub(ROUNDS_RECALLED)..round).any(|round| byte_in(round) == seen) {
            return Some(Leftover::EarlierRound);
        }
        // A destination starts as the complement of the launch's first round.
        if [round, round.min(1)].into_iter().any(|it| byte_in(it) == !seen) {
            return Some(Leftover::Nothing);
        }
        (round > 0 && byte_in(round.wrapping_add(1)) == seen).then_some(Leftover::NextRound)
    }

    pub(crate) fn byte(&self, seed: u64, offset: u64) -> u8 {
        let mut byte = [0];
        self.render(seed, offset, &mut byte);
        byte[0]
    }
}

/// SplitMix64, as `patternWord` computes it in the kernel.
fn word(key: u64, index: u64) -> u64 {
    let x = key.wrapping_add(index.wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let x = (x ^ x >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ x >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ x >> 31
}

fn render(key: u64, start: u64, into: &mut [u8]) {
    let bytewise = |start: u64, into: &mut [u8]| {
        for (at, byte) in (start..).zip(into) {
            *byte = word(key, at / 8).to_le_bytes()[at as usize % 8];
        }
    };
    let aligned = start.next_multiple_of(8);
    let (head, rest) = into.split_at_mut(((aligned - start) as usize).min(into.len()));
    let (words, tail) = rest.as_chunks_mut::<8>();
    bytewise(start, head);
    bytewise(aligned + 8 * words.len() as u64, tail);
    for (index, bytes) in (aligned / 8..).zip(words) {
        *bytes = word(key, index).to_le_bytes();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chance_does_not_change_what_a_long_range_is_found_to_hold() {
        let data = Data::Pattern { rank: 0, allocation: 0, round: 1, origin: 0 };
        for (round, mask, holds) in [
            (0, 0, Leftover::EarlierRound),
            (1, !0, Leftover::Nothing),
            (2, 0, Leftover::NextRound),
        ] {
            let seen = |offset| data.clone().round(round).byte(7, offset) ^ mask;
            let found = (0..4096).filter_map(|offset| data.leftover(7, offset, seen(offset))).max();
            assert!(found == Some(holds), "round {round}");
        }
    }
}
