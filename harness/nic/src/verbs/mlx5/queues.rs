//! All that the program has made through DevX, and what the poller does with it in a round.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, anyhow};

use crate::core::{Completion, Refused};
use crate::faults::Condition;
use crate::trace::UnderWay;
use crate::verbs::hca::Hca;
use crate::verbs::mlx5::completion_ring::CompletionRing;
use crate::verbs::mlx5::doorbell::{Page, Ring};
use crate::verbs::mlx5::send_ring::SendRing;
use crate::verbs::mlx5::umem::{Fetch, Umem, fetch_all};

/// A doorbell page that some queue pairs use. It lasts as long as they do, even if it is freed.
pub struct WatchedPage {
    pub page: Arc<Page>,
    pub pairs: Vec<u32>,
}

/// Each by its number.
#[derive(Default)]
pub struct Queues {
    pub umems: HashMap<u32, Arc<Umem>>,
    pub pages: HashMap<u32, Arc<Page>>,
    pub watched: HashMap<u32, WatchedPage>,
    pub completion_rings: HashMap<u32, CompletionRing>,
    pub send_rings: HashMap<u32, SendRing>,
    /// The shared receive queues of the verbs whose numbers the program has asked for.
    pub shared_receives: HashSet<u32>,
}

impl Queues {
    /// Posts what has been rung for, and says whether any doorbell has been rung.
    pub fn answer_doorbells(&mut self, hca: &Hca) -> bool {
        let (mut rung, mut neighbours) = (Vec::new(), Vec::new());
        let is_recovering = hca.nic().condition() == Condition::RecoveringDoorbells;
        for WatchedPage { page, pairs } in self.watched.values() {
            for Ring { pair, count } in page.take_rings() {
                neighbours.extend(pairs.iter().filter(|&&other| other != pair || is_recovering));
                match self.send_rings.get_mut(&pair).filter(|_| pairs.contains(&pair)) {
                    Some(_) if is_recovering => {}
                    Some(ring) => ring.announce(hca, count),
                    None => hca.nic().report(
                        Refused::Doorbell { queue_pair: pair },
                        anyhow!("no such queue pair uses the doorbell page that was rung"),
                    ),
                }
                rung.push(pair);
            }
        }
        let _under_way = (!rung.is_empty()).then(UnderWay::begin);
        // These first, since most stores replace none.
        self.fetch(hca, &rung);
        for (pair, count) in self.records(&neighbours) {
            self.send_rings.entry(pair).and_modify(|ring| ring.announce(hca, count));
        }
        self.fetch(hca, &neighbours);
        !rung.is_empty()
    }

    /// Looks for entries that a record announces, and that nobody rings for.
    pub fn audit(&mut self, hca: &Hca) {
        let _under_way = UnderWay::begin();
        let all: Vec<_> = self.send_rings.keys().copied().collect();
        for (pair, count) in self.records(&all) {
            self.send_rings.entry(pair).and_modify(|ring| ring.audit(hca, count));
        }
    }

    /// What the records of those of `pairs` say that are ready to send. One that cannot be read is
    /// left out, because a program may free it before it destroys an idle queue pair.
    fn records(&self, pairs: &[u32]) -> Vec<(u32, u16)> {
        let rings = pairs.iter().filter_map(|pair| self.send_rings.get(pair));
        let mut all: Vec<_> =
            rings.filter(|ring| ring.keeps_record()).map(|ring| (ring, [0; 4], Ok(()))).collect();
        let fetches = all.iter_mut().map(|(ring, word, outcome)| Fetch {
            memory: ring.record.umem.memory.clone(),
            parts: vec![(ring.record.address, &mut word[..])],
            outcome,
        });
        // SAFETY: creation checked each record, which stays registered.
        unsafe { fetch_all(fetches.collect()) };
        let read = all.into_iter().filter(|(.., outcome)| outcome.is_ok());
        read.map(|(ring, word, _)| (ring.pair.number, u32::from_be_bytes(word) as u16)).collect()
    }

    /// Posts the entries of `pairs` that have been announced.
    fn fetch(&mut self, hca: &Hca, pairs: &[u32]) {
        let mut all: Vec<(u32, Vec<u8>, Result<()>)> = Vec::new();
        for &pair in pairs {
            if let Some(blocks) = self.send_rings.get_mut(&pair).and_then(|it| it.claim(hca)) {
                all.push((pair, blocks, Ok(())));
            }
        }
        let fetches = all.iter_mut().map(|(pair, blocks, outcome)| {
            let ring = &self.send_rings[pair];
            Fetch { memory: ring.ring.umem.memory.clone(), parts: ring.parts(blocks), outcome }
        });
        // SAFETY: each is part of a ring, which creation checked and which stays registered.
        unsafe { fetch_all(fetches.collect()) };
        let completion_queue = &|number| Some(self.completion_rings.get(&number)?.queue.clone());
        for (pair, blocks, outcome) in all {
            self.send_rings.entry(pair).and_modify(|ring| match outcome {
                Ok(()) => ring.post(hca, &blocks, completion_queue),
                Err(error) => ring.refuse(hca, error.context("it cannot be read")),
            });
        }
    }

    /// Writes the completions that have come, and says whether there were any.
    pub fn deliver(&mut self, hca: &Hca) -> bool {
        let report = |result: Result<()>| {
            result.unwrap_or_else(|error| hca.nic().report(Refused::CompletionMemory, error))
        };
        let mut note = |completion: &Completion| {
            self.send_rings.get_mut(&completion.pair).map(|ring| ring.note(completion))
        };
        let (mut written, mut under_way) = (Vec::new(), None);
        for (&number, ring) in &mut self.completion_rings {
            if !ring.queue.is_empty() {
                under_way.get_or_insert_with(UnderWay::begin);
                report(ring.deliver(hca, number, &mut note));
                written.push(ring);
            }
        }
        for ring in &mut written {
            report(ring.ring.umem.memory.settle());
            ring.announce();
        }
        !written.is_empty()
    }
}
