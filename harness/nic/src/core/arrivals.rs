//! What peers' requests leave to be done once their data is settled.

use std::collections::HashMap;
use std::sync::Arc;

use crate::core::{Completion, Failure, PairEvent, QueuePair, State};

/// What has come from all peers, and is not finished with.
#[derive(Default)]
pub(crate) struct Arrivals {
    /// How many bytes of each message that is in segments, by connection and sequence number.
    pub partial: HashMap<(u32, u64), u64>,
    /// Receives whose data has yet to be settled.
    pub received: Vec<Received>,
    /// Queue pairs that a request has made fail. Their other receives are flushed after those.
    pub violated: Vec<Violated>,
}

pub(crate) struct Violated {
    pub pair: Arc<QueuePair>,
    /// What the request completes with, at the peer.
    pub failure: Failure,
}

pub(crate) struct Received {
    pub pair: Arc<QueuePair>,
    /// The queue pair's, when the message came.
    pub epoch: u32,
    pub completion: Completion,
}

impl Arrivals {
    /// Fails the receives, because their data may have been lost.
    pub fn fail_received(&mut self) {
        for Received { completion, .. } in &mut self.received {
            completion.failure.get_or_insert(Failure::LocalProtection);
        }
    }

    /// Completes the receives. Their data must be settled.
    pub fn deliver(&mut self) {
        for Received { pair, epoch, completion } in self.received.drain(..) {
            let connection = pair.lock();
            if let Some(queues) = pair.queues().filter(|_| connection.path.epoch == epoch) {
                queues.receive.completions.push(completion);
            }
        }
        for Violated { pair, failure } in self.violated.drain(..) {
            pair.tell(PairEvent::Violated(failure));
            let mut connection = pair.lock();
            if connection.state == State::Error {
                pair.fail(&mut connection);
            }
        }
    }
}
