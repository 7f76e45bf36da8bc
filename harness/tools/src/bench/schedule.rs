//! Which measurements a run makes.

use crate::bench::measurement::{Measure, Measurement};
use crate::bench::options::BenchOptions;

/// Large enough that the start of a copy does not count.
const CEILING_BYTES: u64 = 64 << 20;

pub(crate) struct Sweep<'a> {
    pub options: &'a BenchOptions,
    pub ranks: usize,
    /// The rank that rank 0 sends to.
    pub partner: usize,
    /// Whether ranks take turns on a GPU, so that latency is also wanted from a rank to itself.
    pub shared_gpu: bool,
}

impl Sweep<'_> {
    fn measurement(&self, measure: Measure, bytes: u64, pairs: Vec<(usize, usize)>) -> Measurement {
        let BenchOptions { warm_up, rounds, inert, pairs: on_rails, .. } = *self.options;
        Measurement {
            measure,
            bytes,
            contexts: 1,
            threads: self.options.threads[0],
            warm_up,
            rounds,
            pairs,
            inert,
            on_rails,
        }
    }

    pub fn ceiling(&self) -> Option<Measurement> {
        (!self.options.inert).then(|| self.measurement(Measure::Copy, CEILING_BYTES, Vec::new()))
    }

    /// The ceiling first, then each measure at each size.
    pub fn measurements(&self) -> Vec<Measurement> {
        let mut measurements = Vec::from_iter(self.ceiling());
        for &measure in self.options.chosen_measures() {
            let is_latency =
                matches!(measure, Measure::RoundTrip | Measure::Counter | Measure::Get);
            let own_too = is_latency && self.shared_gpu && self.partner != 0;
            let peers = if self.options.inert {
                vec![0]
            } else {
                [self.partner].into_iter().chain(own_too.then_some(0)).collect()
            };
            let shapes: Vec<_> = match measure {
                Measure::Stream => self
                    .options
                    .contexts
                    .iter()
                    .flat_map(|&c| self.options.threads.iter().map(move |&t| (c, t)))
                    .collect(),
                _ => vec![(1, 1)],
            };
            let sizes = match measure {
                Measure::Copy => Vec::new(),
                Measure::Barrier => vec![0],
                Measure::RoundTrip => [vec![0], self.options.sizes()].concat(),
                _ => self.options.sizes(),
            };
            for (&peer, &(contexts, threads)) in
                peers.iter().flat_map(|peer| shapes.iter().map(move |it| (peer, it)))
            {
                let at = |&bytes| Measurement {
                    contexts,
                    threads,
                    ..self.measurement(measure, bytes, vec![(0, peer)])
                };
                measurements.extend(sizes.iter().map(at));
            }
        }
        measurements
    }

    /// For one round of pairs: the round trip at the smallest size, and the stream at the largest
    /// in each direction.
    pub fn pair_measurements(&self, pairs: &[(usize, usize)]) -> [Measurement; 3] {
        let sizes = self.options.sizes();
        let (least, most) = (sizes[0], sizes[sizes.len() - 1]);
        let back = pairs.iter().map(|&(from, to)| (to, from)).collect();
        [
            self.measurement(Measure::RoundTrip, least, pairs.to_vec()),
            self.measurement(Measure::Stream, most, pairs.to_vec()),
            self.measurement(Measure::Stream, most, back),
        ]
    }
}
