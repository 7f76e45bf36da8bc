//! A ring of requests in the program's memory, and how far the adapter has got in it.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};

use crate::core::{
    Address, Completion, CompletionQueue, Destination, Failure, Peer, QueuePair, Reason, Refused,
    Role, State, Verb, WorkRequest,
};
use crate::trace::UnderWay;
use crate::verbs::hca::{Hca, NOWHERE};
use crate::verbs::mlx5::cqe::Origin;
use crate::verbs::mlx5::fields::qp;
use crate::verbs::mlx5::umem::Place;
use crate::verbs::mlx5::wqe::{self, AddressVector, BLOCK_BYTES, Decoded, Expected};
use crate::verbs::port::Route;

/// Counts have 16 bits, and no ring is longer than this. A count that is further ahead is behind.
const FURTHEST: u16 = 1 << 15;
/// A thread that has written the record and has not rung yet is not held up for this many audits.
const PATIENCE: u32 = 4;

/// Counts of blocks, in 16 bits. Each follows the one before it.
#[derive(Clone, Copy, Default)]
struct Progress {
    announced: u16,
    /// They are being read from the ring.
    claimed: u16,
    posted: u16,
    /// The program has been told that they are free again.
    completed: u16,
    /// How many audits in a row have found the record ahead of `announced`.
    unrung_audits: u32,
}

pub struct SendRing {
    pub pair: Arc<QueuePair>,
    pub ring: Place,
    /// The send counter of its doorbell record.
    pub record: Place,
    /// The command that made it, with what later ones have set.
    pub context: Vec<u8>,
    pub completion_ring: u32,
    user_index: u32,
    blocks: u16,
    progress: Progress,
    /// While audits are finding entries that nobody has rung for, and have yet to report them.
    suspicion: Option<UnderWay>,
    /// Of an initiator: where the routes that it has used lead.
    routes: HashMap<Route, Address>,
}

impl SendRing {
    pub fn new(pair: Arc<QueuePair>, ring: Place, record: Place, context: Vec<u8>) -> Self {
        Self {
            pair,
            ring,
            record,
            completion_ring: qp::CQN_SND.get(&context) as u32,
            user_index: qp::USER_INDEX.get(&context) as u32,
            blocks: 1 << qp::LOG_SQ_SIZE.get(&context),
            context,
            progress: Progress::default(),
            suspicion: None,
            routes: HashMap::new(),
        }
    }

    pub fn reset(&mut self) {
        (self.progress, self.suspicion) = (Progress::default(), None);
        self.routes.clear();
    }

    /// Hardware never reads a record before it is rung, so programs leave old bytes in a new one.
    /// This adapter does, and clears it as the queue pair becomes ready to send.
    pub fn clear_record(&self) -> Result<()> {
        let Place { umem, address } = &self.record;
        // SAFETY: creation checked the record, which stays registered.
        unsafe { umem.memory.write(*address, &[0; 4]) }?;
        umem.memory.settle()
    }

    pub fn keeps_record(&self) -> bool {
        self.pair.state() == State::ReadyToSend
    }

    fn is_news(&self, count: u16) -> bool {
        (1..=FURTHEST).contains(&count.wrapping_sub(self.progress.announced))
    }

    /// Notes that the ring has had `count` blocks. Doorbells may pass each other, so an older count
    /// is no mistake.
    pub fn announce(&mut self, hca: &Hca, count: u16) {
        match self.pair.state() {
            State::ReadyToSend | State::Error if self.is_news(count) => {
                self.progress.announced = count;
            }
            State::ReadyToSend | State::Error => {}
            state => hca.nic().report(
                Refused::Doorbell { queue_pair: self.pair.number },
                anyhow!("the queue pair is in state {state}"),
            ),
        }
    }

    /// `count` is the record's. Hardware would leave those entries where they are, and so does this.
    pub fn audit(&mut self, hca: &Hca, count: u16) {
        let audits = if self.is_news(count) { self.progress.unrung_audits + 1 } else { 0 };
        self.progress.unrung_audits = audits;
        if audits == PATIENCE {
            let (index, queue_pair) = (self.progress.announced, self.pair.number);
            hca.nic().report(Refused::SendEntry { index, queue_pair }, Reason::NeverRung);
        }
        self.suspicion = (1..PATIENCE).contains(&audits).then(UnderWay::begin);
    }

    /// Room for the blocks that have been announced, which must then be posted or refused.
    pub fn claim(&mut self, hca: &Hca) -> Option<Vec<u8>> {
        let Progress { announced, claimed, posted, completed, .. } = self.progress;
        if announced == claimed {
            return None;
        }
        (self.progress.claimed, self.progress.unrung_audits) = (announced, 0);
        self.suspicion = None;
        let (new, most) = (announced.wrapping_sub(posted), self.blocks);
        let held = u32::from(posted.wrapping_sub(completed)) + u32::from(new);
        if held > most.into() {
            let overflow = anyhow!(
                "the send queue has overflowed: the doorbell leaves {held} entries unfinished, and it holds {most}"
            );
            self.refuse(hca, overflow);
            return None;
        }
        Some(vec![0; usize::from(new) * BLOCK_BYTES])
    }

    /// Splits `into` at the end of the ring, and says where each part is read from.
    pub fn parts<'a>(&self, into: &'a mut [u8]) -> Vec<(u64, &'a mut [u8])> {
        let start = usize::from(self.progress.posted % self.blocks) * BLOCK_BYTES;
        let room = usize::from(self.blocks) * BLOCK_BYTES - start;
        let (before, after) = into.split_at_mut(into.len().min(room));
        let parts = [(self.ring.address + start as u64, before), (self.ring.address, after)];
        parts.into_iter().filter(|(_, part)| !part.is_empty()).collect()
    }

    /// Posts the entries in the claimed `blocks`.
    pub fn post(
        &mut self,
        hca: &Hca,
        mut blocks: &[u8],
        completion_queue: &dyn Fn(u32) -> Option<Arc<CompletionQueue>>,
    ) {
        let most_bytes = 1 << qp::LOG_MSG_MAX.get(&self.context);
        let places_out_of_order = qp::OUT_OF_ORDER.get(&self.context) == 1;
        let (pair, link) = (self.pair.number, hca.port().link);
        let initiator_on = (self.pair.role() == Role::Initiator).then_some(link);
        while !blocks.is_empty() {
            let index = self.progress.posted;
            let expected = Expected { pair, index, initiator_on, completion_queue };
            let Decoded { mut work, vector, opcode, blocks: count } =
                match wqe::decode(blocks, &expected) {
                    Ok(decoded) => decoded,
                    Err(error) => return self.refuse(hca, error),
                };
            if work.bytes() > most_bytes {
                let (bytes, queue_pair) = (work.bytes(), pair);
                let why = anyhow!("its log_msg_max allows {most_bytes}");
                self.report(hca, Refused::LongMessage { bytes, queue_pair }, why);
                work.verb = Verb::Malformed(Failure::LocalLength);
            }
            let work = WorkRequest {
                id: Origin { index, opcode, blocks: count as u8 }.id(),
                needs_flush: hca.needs_flush(&work.verb),
                places_out_of_order,
                destination: vector.map(|vector| self.destination(hca, vector)),
                ..work
            };
            // It fails only if the queue pair has just been reset, which drops its requests anyway.
            let _ = hca.adapter.post(&self.pair, work);
            self.progress.posted = index.wrapping_add(count as u16);
            blocks = &blocks[count * BLOCK_BYTES..];
        }
    }

    /// No call is there to refuse a bad route, so its request is lost on the way.
    fn destination(&mut self, hca: &Hca, vector: AddressVector) -> Destination {
        let AddressVector { route, target, key } = vector;
        let follow = || {
            hca.follow(&self.pair, route).unwrap_or_else(|error| {
                error.why().into_iter().for_each(|why| {
                    hca.nic().report(Refused::Path, Reason::Other(why.into()));
                });
                NOWHERE
            })
        };
        let address = *self.routes.entry(route).or_insert_with(follow);
        Destination { target: Peer { address, pair: target }, key }
    }

    /// What follows a failure is flushed, and is no news.
    fn report(&self, hca: &Hca, refused: Refused, error: anyhow::Error) {
        if self.pair.state() != State::Error {
            hca.nic().report(refused, error);
        }
    }

    /// Fails the next entry, and flushes the other claimed blocks, which cannot be trusted.
    pub fn refuse(&mut self, hca: &Hca, error: anyhow::Error) {
        let Progress { claimed, posted: index, .. } = self.progress;
        self.report(hca, Refused::SendEntry { index, queue_pair: self.pair.number }, error);
        for block in 0..claimed.wrapping_sub(index).min(self.blocks) {
            let id = Origin { index: index.wrapping_add(block), opcode: 0, blocks: 1 }.id();
            let failing = WorkRequest::new(id, Verb::Malformed(Failure::LocalOperation));
            // As in `post`.
            let _ = hca.adapter.post(&self.pair, failing);
        }
        self.progress.posted = claimed;
    }

    /// Frees the blocks up to those of `completion`, and gives the number that its entry carries.
    pub fn note(&mut self, completion: &Completion) -> u32 {
        let origin = Origin::of(completion.id);
        self.progress.completed = origin.index.wrapping_add(origin.blocks.into());
        self.user_index
    }
}
