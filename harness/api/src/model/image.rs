//! What an allocation should hold, guard bands included, and the comparison with what it does.

use std::ops::Range;

use anyhow::Result;

use crate::pattern::Leftover;
use crate::target::Comm;
use crate::{Allocation, Data, Finding, Kind};

pub(crate) const CHUNK_BYTES: u64 = 1 << 20;
/// How many wrong bytes are compared with what was there before, which is slow.
const BYTES_TRACED: u64 = 1 << 20;

/// The bytes of a range that are not as expected.
pub(crate) struct Difference {
    pub first: u64,
    pub seen: u8,
    pub expected: u8,
    pub count: u64,
    /// The rank whose pattern belongs at `first`.
    pub author: Option<usize>,
    /// Set if every wrong byte that was looked at is a leftover.
    pub leftover: Option<Leftover>,
}

/// Where a byte is. One in the guard band before a window has a negative offset.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub window: &'static str,
    pub offset: i64,
}

impl Difference {
    /// `place` is that of `first`.
    pub fn finding(
        &self,
        checker: &str,
        place: Option<Place>,
        in_guard: bool,
        message: String,
    ) -> Finding {
        // One byte alone may look like a leftover by chance, and is no sign of a late transfer.
        let finding = match self.leftover.filter(|_| self.count > 1 && !in_guard) {
            Some(leftover) => {
                Finding::mismatch(Kind::StaleBytes, message).with("holds", <&str>::from(leftover))
            }
            None => Finding::mismatch(Kind::WrongBytes, message)
                .with("offset", place.map(|it| it.offset))
                .with("in_guard", in_guard)
                .with("seen", self.seen)
                .with("wrong", self.count),
        };
        let window = place.map(|it| it.window);
        finding.with("checker", checker).with("window", window).involving(self.author)
    }
}

/// A range of an allocation, and what it should hold.
#[derive(Clone, Debug)]
pub struct Layer {
    pub range: Range<u64>,
    pub data: Data,
}

/// The layer that no later one hides at some offset, and where it stops showing.
#[derive(Clone, Copy)]
struct Showing<'a> {
    layer: &'a Layer,
    end: u64,
}

pub(crate) struct Image {
    pub allocation: Allocation,
    /// Later layers hide earlier ones.
    pub layers: Vec<Layer>,
}

impl Image {
    pub fn new(allocation: Allocation, background: Data) -> Self {
        Self { allocation, layers: vec![Layer { range: 0..allocation.bytes, data: background }] }
    }

    pub fn paint(&mut self, range: Range<u64>, data: Data) {
        self.layers.retain(|old| old.range.start < range.start || range.end < old.range.end);
        self.layers.push(Layer { range, data });
    }

    pub fn compare(&self, comm: &dyn Comm, seed: u64) -> Result<Option<Difference>> {
        let mut difference: Option<Difference> = None;
        let (mut seen, mut expected) = (Vec::new(), Vec::new());
        for chunk in chunks(0..self.allocation.bytes) {
            let is_judged = |Layer { range, data }: &Layer| {
                *data != Data::Anything && range.start < chunk.end && chunk.start < range.end
            };
            if !self.layers.iter().any(is_judged) {
                continue;
            }
            seen.resize((chunk.end - chunk.start) as usize, 0);
            comm.read(self.allocation.address, chunk.start, &mut seen)?;
            expected.resize(seen.len(), 0);
            self.render(&chunk, seed, &seen, &mut expected);
            if seen == expected {
                continue;
            }
            let pairs = chunk.zip(seen.iter().zip(&expected));
            let mut wrong = pairs.filter(|(_, (a, b))| a != b);
            let mut showing: Option<Showing> = None;
            for (first, (&seen, &expected)) in wrong.by_ref() {
                showing = showing.filter(|it| first < it.end).or_else(|| self.showing_at(first));
                let layer = showing.map(|it| it.layer);
                let all = difference.get_or_insert_with(|| {
                    let author = layer.and_then(|it| it.data.author());
                    let leftover = Some(Leftover::EarlierRound);
                    Difference { first, seen, expected, count: 0, author, leftover }
                });
                all.count += 1;
                if all.count > BYTES_TRACED || all.leftover.is_none() {
                    break;
                }
                let here =
                    layer.and_then(|it| it.data.leftover(seed, first - it.range.start, seen));
                all.leftover = all.leftover.zip(here).map(|(so_far, here)| so_far.max(here));
            }
            if let Some(all) = &mut difference {
                all.count += wrong.count() as u64;
            }
        }
        Ok(difference)
    }

    fn showing_at(&self, offset: u64) -> Option<Showing<'_>> {
        let top = self.layers.iter().rposition(|layer| layer.range.contains(&offset))?;
        let layer = &self.layers[top];
        let above = self.layers[top..].iter().map(|layer| layer.range.start);
        let end = above.filter(|&start| start > offset).fold(layer.range.end, u64::min);
        Some(Showing { layer, end })
    }

    fn render(&self, chunk: &Range<u64>, seed: u64, seen: &[u8], into: &mut [u8]) {
        for Layer { range, data } in &self.layers {
            let (start, end) = (range.start.max(chunk.start), range.end.min(chunk.end));
            if start >= end {
                continue;
            }
            let part = (start - chunk.start) as usize..(end - chunk.start) as usize;
            match data {
                Data::Anything => into[part.clone()].copy_from_slice(&seen[part]),
                data => data.render(seed, start - range.start, &mut into[part]),
            }
        }
    }
}

pub(crate) fn chunks(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    range.step_by(CHUNK_BYTES as usize).map(move |start| start..end.min(start + CHUNK_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layer_shows_until_it_ends_or_a_later_one_begins() {
        let allocation = Allocation { serial: 0, address: 0, bytes: 100 };
        let mut image = Image { allocation, layers: Vec::new() };
        for range in [0..100, 40..60, 10..50] {
            image.paint(range, Data::Anything);
        }
        let shown = [0, 10, 45, 50, 60]
            .map(|at| image.showing_at(at).map(|it| (it.layer.range.start, it.end)).unwrap());
        assert_eq!(shown, [(0, 10), (10, 50), (10, 50), (40, 60), (0, 100)]);
    }
}
