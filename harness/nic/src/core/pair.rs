//! A queue pair: its state, its peer, its receives, and the room in its queues.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};
use parking_lot::{Mutex, MutexGuard};
use strum::Display;

use crate::core::outstanding::OutstandingRequest;
use crate::core::{
    Access, Address, Completion, CompletionQueue, Domain, Failure, Receive, SharedReceives, Work,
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

/// Whom a reliable queue pair deals with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The one peer that it is given on its way to RTR.
    Connected,
    /// Whichever target each of its requests names. It takes no requests itself.
    Initiator,
    /// Any initiator that knows `key`. It makes no requests itself.
    Target { key: u64 },
}

/// What befalls a queue pair that no completion of its own tells of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PairEvent {
    /// It has failed, because a request of the peer's has: with this failure, at the peer.
    Violated(Failure),
    /// It has failed, and so takes no more of its shared receives.
    LastReceiveTaken,
}

pub struct Queues {
    pub role: Role,
    pub send: WorkQueue,
    /// With `shared_receives` its depth is 0, and it only takes their completions.
    pub receive: WorkQueue,
    pub shared_receives: Option<Arc<SharedReceives>>,
    /// As an [`crate::core::Alarm`], it must not call back into the adapter.
    pub on_event: Box<dyn Fn(PairEvent) + Send + Sync>,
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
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

/// What a reliable queue pair is told on its way to RTR, besides its peer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    /// The sequence number of the peer's first packet.
    pub psn: u32,
    /// How long a sender that finds no receive is told to wait.
    pub rnr_delay: Duration,
    /// The most data in one packet. Frames are longer, but both ends must agree as if they were not.
    pub mtu: u16,
    /// The most that the port carries. Nothing checks `mtu` against it, but longer packets are lost.
    pub port_mtu: u16,
    /// Whether it has responder resources, without which it answers no read and no atomic.
    pub answers_fetches: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Transition {
    Reset,
    Init,
    /// Neither end of a dynamic connection has a `peer`.
    ReadyToReceive {
        peer: Option<Peer>,
        terms: Terms,
    },
    /// `psn` is the sequence number of its first packet.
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
    fn has_room(&self, count: u64, capacity: u64) -> Result<(), PostError> {
        let held = self.posted - self.finished.load(Ordering::Acquire);
        if count > capacity - held { Err(PostError::Full(capacity)) } else { Ok(()) }
    }

    /// Gives the new request's place, from 1.
    fn take(&mut self, capacity: u64) -> Result<u64, PostError> {
        self.has_room(1, capacity)?;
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
    pub mtu: u16,
    pub port_mtu: u16,
}

pub(crate) struct PostedReceive {
    /// Its place in the receive queue, or 0 if it was a shared one.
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
    pub answers_fetches: bool,
    pub refuses_masked_atomics: bool,
    /// Of an initiator: how many requests came before those that go to its present peer.
    pub before_present_peer: u64,
    /// Of an initiator: how many of its requests are complete.
    pub completed: u64,
    /// Of a target: the initiators whose frames it drops until they connect again.
    pub disconnected: HashSet<Peer>,
    has_left_shared_receives: bool,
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

    /// Whether the atomics that it allows include masked ones, as they do after a reset.
    pub fn allow_masked_atomics(&self, is_allowed: bool) {
        self.lock().refuses_masked_atomics = !is_allowed;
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

    /// A relaxed queue pair is connected.
    pub fn role(&self) -> Role {
        self.queues().map_or(Role::Connected, |queues| queues.role)
    }

    pub(crate) fn shared_receives(&self) -> Option<&SharedReceives> {
        self.queues()?.shared_receives.as_deref()
    }

    pub(crate) fn tell(&self, event: PairEvent) {
        self.queues().iter().for_each(|queues| (queues.on_event)(event));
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
            (State::Init, Transition::ReadyToReceive { peer, terms }) => {
                connection.state = State::ReadyToReceive;
                connection.path.peer = peer;
                (connection.path.mtu, connection.path.port_mtu) = (terms.mtu, terms.port_mtu);
                (connection.expected_psn, connection.rnr_delay) = (terms.psn, terms.rnr_delay);
                connection.answers_fetches = terms.answers_fetches;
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
        if self.shared_receives().is_some()
            && !std::mem::replace(&mut connection.has_left_shared_receives, true)
        {
            self.tell(PairEvent::LastReceiveTaken);
        }
    }

    /// Whether it has a receive for the message that is coming, if need be a shared one.
    pub(crate) fn find_receive(&self, connection: &mut Connection) -> bool {
        if connection.receives.is_empty() {
            let shared = self.shared_receives().and_then(SharedReceives::take);
            connection.receives.extend(shared.map(|receive| PostedReceive { place: 0, receive }));
        }
        !connection.receives.is_empty()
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
            solicited: false,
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

    /// How many requests its send queue holds, if it takes any now.
    fn send_depth(&self, connection: &Connection) -> Result<u64, PostError> {
        match connection.state {
            State::ReadyToSend | State::Error => {
                Ok(self.queues().map_or(u64::MAX, |queues| queues.send.depth))
            }
            other => Err(PostError::NotReady(other)),
        }
    }

    /// Whether `count` more requests could be posted now.
    pub fn admits(&self, count: u64) -> Result<(), PostError> {
        let connection = &*self.lock();
        connection.sends.has_room(count, self.send_depth(connection)?)
    }

    /// Gives a new request its place in the send queue.
    pub(crate) fn admit(&self, connection: &mut Connection) -> Result<u64, PostError> {
        let depth = self.send_depth(connection)?;
        connection.sends.take(depth)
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
                solicited: false,
                finished: connection.sends.finished.clone(),
                place: request.place,
            });
        }
    }
}
