//! What the user asks to have measured.

use anyhow::{Result, ensure};

use crate::bench::measurement::Measure;

const MOST_SIZES: u64 = 1024;

pub struct BenchOptions {
    /// Empty for all that can be measured.
    pub measures: Vec<Measure>,
    pub least_bytes: u64,
    pub most_bytes: u64,
    /// From one size to the next.
    pub factor: u64,
    /// Added to each size, in place of `factor`.
    pub increment: Option<u64>,
    pub contexts: Vec<usize>,
    pub threads: Vec<u32>,
    pub warm_up: u64,
    pub rounds: u64,
    pub pairs: bool,
    pub inert: bool,
}

impl BenchOptions {
    pub fn check(&self) -> Result<()> {
        let Self { least_bytes: least, most_bytes: most, .. } = self;
        ensure!(least <= most, "-b is {least} bytes, which is above -e's {most}");
        let sizes = self.increment.map_or(0, |increment| (most - least) / increment + 1);
        ensure!(sizes <= MOST_SIZES, "-i gives {sizes} sizes, and the limit is {MOST_SIZES}");
        ensure!(
            self.measures.iter().all(|it| self.possible_measures().contains(it)),
            "with --inert nothing arrives, so only counter and stream can be measured"
        );
        Ok(())
    }

    pub(crate) fn sizes(&self) -> Vec<u64> {
        let next = |size: &u64| match self.increment {
            Some(increment) => size.checked_add(increment),
            None => size.checked_mul(self.factor),
        };
        let sizes = std::iter::successors(Some(self.least_bytes), next);
        sizes.take_while(|&size| size <= self.most_bytes).collect()
    }

    pub(crate) fn chosen_measures(&self) -> &[Measure] {
        if self.measures.is_empty() { self.possible_measures() } else { &self.measures }
    }

    fn possible_measures(&self) -> &'static [Measure] {
        use Measure::*;
        if self.inert {
            &[Counter, Stream]
        } else {
            &[Copy, RoundTrip, Counter, Stream, Get, Barrier, Alltoall]
        }
    }
}
