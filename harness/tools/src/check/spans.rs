//! A value for each byte of an address space, kept as runs of equal values.

use std::collections::BTreeMap;
use std::ops::Range;

pub type Bytes = Range<u64>;

/// `bytes` bytes at `address`, cut off at the end of the address space.
pub fn bytes_at(address: u64, bytes: u64) -> Bytes {
    address..address.saturating_add(bytes)
}

pub fn overlap(a: &Bytes, b: &Bytes) -> Bytes {
    a.start.max(b.start)..a.end.min(b.end)
}

#[derive(Clone)]
struct Run<T> {
    start: u64,
    value: T,
}

/// Bytes that are in no run have the default value.
pub struct Spans<T> {
    /// By where each ends, so that a search from an address begins at the run that holds it.
    runs: BTreeMap<u64, Run<T>>,
}

impl<T> Default for Spans<T> {
    fn default() -> Self {
        Self { runs: BTreeMap::new() }
    }
}

impl<T: Clone + Default + PartialEq> Spans<T> {
    pub fn runs(&self) -> usize {
        self.runs.len()
    }

    /// The runs that overlap `bytes`, each cut to it.
    pub fn within(&self, bytes: &Bytes) -> impl Iterator<Item = (Bytes, &T)> + use<'_, T> {
        let bytes = bytes.clone();
        let runs = self.runs.range(bytes.start.saturating_add(1)..);
        runs.map(move |(&end, run)| (overlap(&(run.start..end), &bytes), &run.value))
            .take_while(|(part, _)| !part.is_empty())
    }

    /// Changes the value of every byte of `bytes`.
    pub fn update(&mut self, bytes: &Bytes, mut change: impl FnMut(&mut T)) {
        let mut at = bytes.start;
        while at < bytes.end {
            let next = self.runs.range(at + 1..).next();
            let holder = next.filter(|(_, run)| run.start <= at);
            let mut value = holder.map(|(_, run)| run.value.clone()).unwrap_or_default();
            change(&mut value);
            let (end, is_same) = match holder {
                Some((&end, run)) => (end, value == run.value),
                None => (next.map_or(u64::MAX, |(_, run)| run.start), value == T::default()),
            };
            let part = at..end.min(bytes.end);
            at = part.end;
            if !is_same {
                let holder = holder.map(|(&end, _)| end);
                self.replace(part, holder, value);
            }
        }
    }

    /// `part` lies within the run that ends at `holder`, or between runs.
    fn replace(&mut self, mut part: Bytes, holder: Option<u64>, value: T) {
        if let Some(end) = holder
            && let Some(old) = self.runs.get_mut(&end)
        {
            let before = (old.start < part.start).then(|| old.clone());
            old.start = part.end;
            if end == part.end {
                self.runs.remove(&end);
            }
            self.runs.extend(before.map(|run| (part.start, run)));
        }
        if value == T::default() {
            return;
        }
        if let Some(before) = self.runs.get(&part.start).filter(|run| run.value == value) {
            let end = std::mem::replace(&mut part.start, before.start);
            self.runs.remove(&end);
        }
        match self.runs.range_mut(part.end..).next() {
            Some((_, after)) if after.start == part.end && after.value == value => {
                after.start = part.start
            }
            _ => _ = self.runs.insert(part.end, Run { start: part.start, value }),
        }
    }

    /// Gives the default value to the runs for which `keep` does not hold.
    pub fn retain(&mut self, mut keep: impl FnMut(&Bytes, &T) -> bool) {
        self.runs.retain(|&end, run| keep(&(run.start..end), &run.value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_agree_with_an_array_and_stay_merged() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut spans, mut array) = (Spans::<u8>::default(), [0u8; 40]);
        for _ in 0..2000 {
            let (start, step) = (rng.usize(..40), rng.u8(..4));
            let end = rng.usize(start..=40);
            let change = |value: &mut u8| *value = if step == 3 { 1 } else { (*value + step) % 3 };
            spans.update(&(start as u64..end as u64), change);
            array[start..end].iter_mut().for_each(change);

            let mut seen = [0u8; 40];
            for (part, &value) in spans.within(&(0..40)) {
                seen[part.start as usize..part.end as usize].fill(value);
            }
            assert_eq!(seen, array);
            assert_eq!(spans.runs(), array.chunk_by(u8::eq).filter(|run| run[0] != 0).count());
        }
    }
}
