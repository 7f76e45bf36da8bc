//! Carries this adapter's requests to one peer, for all the queue pairs that lead there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use crate::trace::{TraceEvent, Tracepoint};
use anyhow::Result;

use crate::core::outstanding::OutstandingRequest;
use crate::core::pair::Path;
use crate::core::rails::Rails;
use crate::core::send_queue::SendQueue;
use crate::core::turn::Turn;
use crate::core::wire::Envelope;
use crate::core::{QueuePair, WorkRequest};

pub(crate) struct Requester {
    pub rails: Rails,
    /// Those that have requests, by the queue pair's number.
    queues: BTreeMap<u32, SendQueue>,
    next_seq: u64,
    /// The requests that were answered in this turn.
    answered: Vec<Envelope>,
}

impl Requester {
    pub fn new(rails: Rails) -> Self {
        Self { rails, queues: BTreeMap::new(), next_seq: 0, answered: Vec::new() }
    }

    /// Requests for whoever had the address before fail.
    pub fn relink(&mut self, rails: Rails, turn: &Turn) {
        self.queues.values_mut().for_each(|queue| queue.give_up(turn, |_| true));
        *self = Self::new(rails);
    }

    pub fn enqueue(&mut self, pair: Arc<QueuePair>, path: Path, mut request: OutstandingRequest) {
        let TraceEvent { device, connection, peer, .. } = self.rails.route;
        let (seq, queue_pair) = (self.next_seq, pair.queues().map_or(0, |_| pair.number));
        request.trace = TraceEvent { device, connection, peer, seq, queue_pair, ..request.trace };
        request.trace.emit(Tracepoint::Send);
        self.next_seq += 1;
        self.queues
            .entry(pair.number)
            .or_insert_with(|| SendQueue::new(pair, path))
            .push(path, request);
    }

    /// Sends what credits and ordering allow, retires what is over, and says when the next request
    /// that has not started is due.
    pub fn advance(&mut self, turn: &Turn) -> Option<Instant> {
        let rails = &mut self.rails;
        let due = self.queues.values_mut().filter_map(|queue| queue.advance(rails, turn)).min();
        rails.transmit(turn);
        if !rails.check_open() {
            self.queues.values_mut().for_each(|queue| queue.give_up(turn, WorkRequest::needs_peer));
        }
        self.queues.retain(|_, queue| !queue.is_empty());
        due
    }

    /// Takes in the peer's answers.
    pub fn receive(&mut self, turn: &Turn) -> Result<()> {
        self.answered.clear();
        self.rails.receive(|frame, payload, rail| {
            self.answered.push(frame.envelope);
            // A queue that has failed or been reset does not wait for its answers.
            let queue = self.queues.get_mut(&frame.envelope.requester);
            queue.map_or(Ok(()), |queue| queue.answer(frame, payload, rail, turn))
        })
    }

    /// Fails the reads and atomics whose results came in this turn, and says whether there were any.
    pub fn fail_fetched(&mut self) -> bool {
        let mut has_failed = false;
        for Envelope { requester, seq, .. } in &self.answered {
            has_failed |= self.queues.get_mut(requester).is_some_and(|it| it.fail_fetch(*seq));
        }
        has_failed
    }
}
