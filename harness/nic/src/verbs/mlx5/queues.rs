//! All that the program has made through DevX, and what the poller does with it in a round.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;

use crate::core::{Completion, Memory, Refused};
use crate::faults::Condition;
use crate::trace::UnderWay;
use crate::verbs::hca::Hca;
use crate::verbs::mlx5::completion_ring::CompletionRing;
use crate::verbs::mlx5::doorbell::{Page, Ring};
use crate::verbs::mlx5::send_ring::SendRing;
use crate::verbs::mlx5::umem::{Fetch, Umem, fetch_all};

/// The poller holds the lock for a whole round, so nothing goes away in the middle of one.
pub static QUEUES: LazyLock<Mutex<Queues>> = LazyLock::new(Mutex::default);

/// Where a queue pair's doorbell record has its send counter.
pub struct Record {
    pair: u32,
    memory: Arc<dyn Memory>,
    address: u64,
}

/// Each queue pair's count. One that cannot be read is left out, because a program may free it before
/// it destroys an idle queue pair.
///
/// # Safety
/// None of the queue pairs may have been destroyed.
pub unsafe fn read_records(records: Vec<Record>) -> Vec<(u32, u16)> {
    let mut all = Vec::from_iter(records.into_iter().map(|record| (record, [0; 4], Ok(()))));
    let fetches = all.iter_mut().map(|(record, word, outcome)| Fetch {
        memory: record.memory.clone(),
        parts: vec![(record.address, &mut word[..])],
        outcome,
    });
    // SAFETY: creation checked each record, which its queue pair keeps registered.
    unsafe { fetch_all(fetches.collect()) };
    let read = all.into_iter().filter(|(.., outcome)| outcome.is_ok());
    read.map(|(record, word, _)| (record.pair, u32::from_be_bytes(word) as u16)).collect()
}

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
    /// When the poller last found something to do.
    pub worked_at: Option<Instant>,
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
        // SAFETY: their queue pairs are here.
        for (pair, count) in unsafe { read_records(self.records(&neighbours)) } {
            self.send_rings.entry(pair).and_modify(|ring| ring.announce(hca, count));
        }
        self.fetch(hca, &neighbours);
        !rung.is_empty()
    }

    /// The records of those of `pairs` that are ready to send.
    pub fn records<'a>(&self, pairs: impl IntoIterator<Item = &'a u32>) -> Vec<Record> {
        let rings = pairs.into_iter().filter_map(|pair| self.send_rings.get(pair));
        let record = |SendRing { pair, record, .. }: &SendRing| Record {
            pair: pair.number,
            memory: record.umem.memory.clone(),
            address: record.address,
        };
        rings.filter(|ring| ring.keeps_record()).map(record).collect()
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
