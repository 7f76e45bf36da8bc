//! A queue pair: its state, its peer, its receives, and the room in its queues.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};
use parking_lot::{Mutex, MutexGuard};
use strum::Display;

use crate::core::outstanding::OutstandingRequest;
use crate::core::{
    Access, Address, Alarm, Completion, CompletionQueue, Domain, Failure, Receive, Work,
};

/// What a queue pair promises of its requests.
pub enum Transport {
    /// InfiniBand's reliable connection: requests take effect and complete in order, and the first
    /// that fails takes the queue pair with it.
    Reliable(Queues),
    /// Requests pass each other freely, but for what signals promise, and fail one by one. Each is
    /// watched through its [`crate::core::Request`].
    Relaxed,
}

/// A send queue or a receive queue.
pub struct WorkQueue {
    pub completions: Arc<CompletionQueue>,
    /// How many requests it holds. Each takes up room until its completion is polled.
    pub depth: u64,
}

pub struct Queues {
    pub send: WorkQueue,
    pub receive: WorkQueue,
    /// Is told when a request of the peer's has made the queue pair fail.
    pub on_violation: Alarm,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display)]
pub enum State {
    #[default]
    #[strum(to_string = "RESET")]
    Reset,
    #[strum(to_string = "INIT")]
    Init,
    #[strum(to_string = "RTR")]
    ReadyToReceive,
    #[strum(to_string = "RTS")]
    ReadyToSend,
    #[strum(to_string = "ERR")]
    Error,
}

/// The queue pair at the other end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Peer {
    pub address: Address,
    pub pair: u32,
}

/// How long a request is offered to a peer that does not take it. `None` is for ever.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retries {
    pub patience: Option<Duration>,
    /// How often it is offered again when the peer has no receive.
    pub without_receive: Option<u32>,
}

impl Retries {
    /// From the codes of InfiniBand's attributes of the same names.
    pub fn of(timeout: u8, retry_count: u8, rnr_retry: u8) -> Self {
        let period = Duration::from_nanos(4096 << (timeout & 31));
        Self {
            patience: (timeout != 0).then(|| period * (u32::from(retry_count) + 1)),
            without_receive: (rnr_retry < 7).then_some(rnr_retry.into()),
        }
    }
}

/// A `psn` is the sequence number of the first packet in that direction.
#[derive(Clone, Copy, Debug)]
pub enum Transition {
    Reset,
    Init,
    /// A sender that finds no receive is told to wait for `rnr_delay`.
    ReadyToReceive {
        peer: Peer,
        psn: u32,
        rnr_delay: Duration,
    },
    ReadyToSend {
        psn: u32,
        retries: Retries,
    },
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum PostError {
    #[strum(to_string = "the queue pair is in state {0}")]
    NotReady(State),
    #[strum(to_string = "the queue already holds {0} requests whose completions were not polled")]
    Full(u64),
}

/// Counts the requests of a send or receive queue.
#[derive(Default)]
pub(crate) struct Occupancy {
    posted: u64,
    finished: Arc<AtomicU64>,
}

impl Occupancy {
    /// Gives the new request's place, from 1.
    fn take(&mut self, capacity: u64) -> Result<u64, PostError> {
        if self.posted - self.finished.load(Ordering::Acquire) >= capacity {
            return Err(PostError::Full(capacity));
        }
        self.posted += 1;
        Ok(self.posted)
    }
}

/// What a request needs to know of its queue pair, as it was when the request was posted.
#[derive(Clone, Copy, Default)]
pub(crate) struct Path {
    /// Counts resets. A request of an earlier epoch is dropped without a completion.
    pub epoch: u32,
    pub peer: Option<Peer>,
    pub retries: Retries,
}

pub(crate) struct PostedReceive {
    /// Its place in the receive queue.
    place: u64,
    pub receive: Receive,
}

/// All that a reset undoes.
#[derive(Default)]
pub(crate) struct Connection {
    pub state: State,
    pub path: Path,
    pub access: Access,
    pub expected_psn: u32,
    pub rnr_delay: Duration,
    /// The first stays until all of its message has come.
    pub receives: VecDeque<PostedReceive>,
    sends: Occupancy,
    received: Occupancy,
}

pub struct QueuePair {
    pub number: u32,
    pub(crate) domain: Domain,
    pub(crate) transport: Transport,
    /// Only the engine changes it once requests can be posted.
    pub(crate) next_psn: AtomicU32,
    connection: Mutex<Connection>,
}

impl QueuePair {
    pub(crate) fn new(number: u32, domain: Domain, transport: Transport) -> Self {
        Self { number, domain, transport, next_psn: 0.into(), connection: Mutex::default() }
    }

    pub fn state(&self) -> State {
        self.lock().state
    }

    /// What the peer may do through it.
    pub fn allow(&self, access: Access) {
        self.lock().access = access;
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock()
    }

    pub(crate) fn queues(&self) -> Option<&Queues> {
        match &self.transport {
            Transport::Reliable(queues) => Some(queues),
            Transport::Relaxed => None,
        }
    }

    pub(crate) fn change(&self, transition: Transition) -> Result<()> {
        let connection = &mut *self.lock();
        match (connection.state, transition) {
            (_, Transition::Reset) => {
                let path = Path { epoch: connection.path.epoch.wrapping_add(1), ..Path::default() };
                *connection = Connection { path, ..Connection::default() };
                let both = self
                    .queues()
                    .into_iter()
                    .flat_map(|it| [&it.send.completions, &it.receive.completions]);
                both.for_each(|queue| queue.forget(self.number));
            }
            (_, Transition::Error) => self.fail(connection),
            (State::Reset | State::Init, Transition::Init) => connection.state = State::Init,
            (State::Init, Transition::ReadyToReceive { peer, psn, rnr_delay }) => {
                connection.state = State::ReadyToReceive;
                connection.path.peer = Some(peer);
                (connection.expected_psn, connection.rnr_delay) = (psn, rnr_delay);
            }
            (State::ReadyToReceive, Transition::ReadyToSend { psn, retries }) => {
                connection.state = State::ReadyToSend;
                connection.path.retries = retries;
                self.next_psn.store(psn, Ordering::Relaxed);
            }
            (state, Transition::Init) => bail!("state {state} does not lead to INIT"),
            (state, Transition::ReadyToReceive { .. }) => {
                bail!("state {state} does not lead to RTR")
            }
            (state, Transition::ReadyToSend { .. }) => bail!("state {state} does not lead to RTS"),
        }
        Ok(())
    }

    /// Flushes the receives. The engine flushes the requests that it holds.
    pub(crate) fn fail(&self, connection: &mut Connection) {
        connection.state = State::Error;
        while let Some(flushed) = self.finish_receive(connection, Some(Failure::Flushed)) {
            self.queues()
                .iter()
                .for_each(|queues| queues.receive.completions.push(flushed.clone()));
        }
    }

    /// Takes the first receive off its queue.
    pub(crate) fn finish_receive(
        &self,
        connection: &mut Connection,
        failure: Option<Failure>,
    ) -> Option<Completion> {
        let PostedReceive { place, receive } = connection.receives.pop_front()?;
        Some(Completion {
            id: receive.id,
            pair: self.number,
            work: Work::Receive,
            failure,
            bytes: 0,
            immediate: None,
            finished: connection.received.finished.clone(),
            place,
        })
    }

    pub fn post_receive(&self, receive: Receive) -> Result<(), PostError> {
        let connection = &mut *self.lock();
        if connection.state == State::Reset {
            return Err(PostError::NotReady(State::Reset));
        }
        let place = connection.received.take(self.queues().map_or(0, |it| it.receive.depth))?;
        connection.receives.push_back(PostedReceive { place, receive });
        if connection.state == State::Error {
            self.fail(connection);
        }
        Ok(())
    }

    /// Gives a new request its place in the send queue.
    pub(crate) fn admit(&self, connection: &mut Connection) -> Result<u64, PostError> {
        match connection.state {
            State::ReadyToSend | State::Error => {
                connection.sends.take(self.queues().map_or(u64::MAX, |it| it.send.depth))
            }
            other => Err(PostError::NotReady(other)),
        }
    }

    /// Gives a request of the send queue its completion.
    pub(crate) fn complete(
        &self,
        connection: &Connection,
        request: &OutstandingRequest,
        failure: Option<Failure>,
    ) {
        if let Some(queues) = self.queues() {
            queues.send.completions.push(Completion {
                id: request.work.id,
                pair: self.number,
                work: request.kind(),
                failure,
                bytes: request.trace.bytes,
                immediate: None,
                finished: connection.sends.finished.clone(),
                place: request.place,
            });
        }
    }
}
