//! Applies one peer's requests from one rail, and answers each.

use std::collections::HashMap;
use std::sync::Arc;

use crate::trace::{TraceEvent, Tracepoint, What};
use anyhow::{Context, Result, bail};

use crate::core::arena::Arena;
use crate::core::link::{Link, Outbox};
use crate::core::location::total_bytes;
use crate::core::pair::Connection;
use crate::core::turn::Turn;
use crate::core::wire::{
    Body, Class, Disposition, Envelope, Frame, Nak, NakCause, Part, psn_after,
};
use crate::core::{
    Access, Address, Completion, Failure, Flaw, Location, Peer, QueuePair, Reason, Refused,
    RequestPart, Span, State, Work,
};

/// How many frames of each class a peer may have unanswered, per rail.
const CREDIT: Body = Body::Credit { small: 512, large: 8 };

/// What has come from all peers, and is not finished with.
#[derive(Default)]
pub(crate) struct Arrivals {
    /// How many bytes of each message that is in segments, by connection and sequence number.
    partial: HashMap<(u32, u64), u64>,
    /// Receives whose data has yet to be settled.
    received: Vec<Received>,
    /// Queue pairs that a request has made fail. Their other receives are flushed after those.
    violated: Vec<Arc<QueuePair>>,
}

struct Received {
    pair: Arc<QueuePair>,
    /// The queue pair's, when the message came.
    epoch: u32,
    completion: Completion,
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
        for pair in self.violated.drain(..) {
            let mut connection = pair.lock();
            if connection.state == State::Error {
                pair.fail(&mut connection);
            }
            drop(connection);
            pair.queues().iter().for_each(|queues| (queues.on_violation)());
        }
    }
}

pub(crate) struct Responder {
    requester: Address,
    /// The device, rail, connection and peer of its events.
    route: TraceEvent,
    pub link: Link,
    arena: Option<Arc<Arena>>,
    promises: Vec<Promise>,
}

/// An acknowledgement of success from this turn, which waits in the outbox for memory to be settled.
struct Promise {
    position: usize,
    envelope: Envelope,
    slot: Option<u8>,
}

impl Responder {
    pub fn new(requester: Address, route: TraceEvent, mut link: Link) -> Self {
        link.outbox.push(Frame { envelope: Envelope::default(), body: CREDIT }, &[]);
        TraceEvent { what: What::Credit, ..route }.emit(Tracepoint::ControlSent);
        Self { requester, route, arena: link.arena().cloned(), link, promises: Vec::new() }
    }

    pub fn receive(&mut self, turn: &Turn, arrivals: &mut Arrivals) -> Result<()> {
        let (route, arena, promises) = (self.route, &self.arena, &mut self.promises);
        let requester = self.requester;
        promises.clear();
        self.link.receive(|frame, mut payload, outbox| {
            let staged = match frame.body {
                Body::Data(part) => part.staged,
                Body::Read { .. } | Body::Atomic { .. } | Body::Signal { .. } => None,
                answer => bail!("{answer:?} from rank {} where a request belongs", route.peer),
            };
            if let Some(staged) = staged {
                let arena = arena.as_ref().context("a staged put without shared memory")?;
                // SAFETY: the sender leaves the slot alone until this frame is answered.
                payload = unsafe { &*arena.slot(staged.slot, staged.bytes as usize) };
            }
            let outcome = match turn.pairs.get(&frame.envelope.responder) {
                None => Disposition::Dropped(Nak { cause: NakCause::NoPair, rnr_micros: 0 }),
                Some(pair) => {
                    let connection = &mut *pair.lock();
                    let mut incoming =
                        Incoming { turn, requester, route, pair, connection, arrivals };
                    let Some(answer) = incoming.take(frame, payload, outbox) else { return Ok(()) };
                    answer
                }
            };
            let slot = staged.map(|staged| staged.slot);
            if matches!(outcome, Disposition::Applied { .. }) {
                promises.push(Promise { position: outbox.end(), envelope: frame.envelope, slot });
            }
            outbox.push(Frame { body: Body::Ack { outcome, slot }, ..frame }, &[]);
            Ok(())
        })
    }

    /// Refuses after all what it has applied in this turn, and says whether there was any.
    pub fn refuse_applied(&mut self, turn: &Turn, arrivals: &mut Arrivals) -> bool {
        let outcome = Disposition::Refused(Failure::RemoteOperation);
        for &Promise { position, envelope, slot } in &self.promises {
            let body = Body::Ack { outcome, slot };
            self.link.outbox.replace(position, Frame { envelope, body });
            let pair = turn.pairs.get(&envelope.responder);
            if let Some(pair) = pair.filter(|pair| pair.queues().is_some())
                && std::mem::replace(&mut pair.lock().state, State::Error) != State::Error
            {
                arrivals.violated.push(pair.clone());
            }
        }
        !self.promises.is_empty()
    }
}

/// Why a peer's request is refused, and who completes with what.
struct Rejection {
    /// For the request's completion, at the peer.
    failure: Failure,
    /// For the completion of the receive that it has taken, if that is at fault.
    receive_failure: Option<Failure>,
    flaw: Flaw,
}

impl Rejection {
    fn new(failure: Failure, flaw: impl Into<Flaw>) -> Self {
        Self { failure, receive_failure: None, flaw: flaw.into() }
    }

    fn failing_receive(self, failure: Failure) -> Self {
        Self { receive_failure: Some(failure), ..self }
    }
}

/// One frame's way into a queue pair.
struct Incoming<'a> {
    turn: &'a Turn<'a>,
    requester: Address,
    route: TraceEvent,
    pair: &'a Arc<QueuePair>,
    connection: &'a mut Connection,
    arrivals: &'a mut Arrivals,
}

impl Incoming<'_> {
    /// Gives the acknowledgement's outcome, or `None` if it has queued a reply.
    fn take(&mut self, frame: Frame, payload: &[u8], outbox: &mut Outbox) -> Option<Disposition> {
        if self.pair.queues().is_some() {
            if let Some(cause) = self.nak_cause(frame) {
                let rnr_micros = self.connection.rnr_delay.as_micros() as u64;
                return Some(Disposition::Dropped(Nak { cause, rnr_micros }));
            }
            self.connection.expected_psn = psn_after(frame.envelope.psn);
            self.route.queue_pair = self.pair.number;
        }
        self.trace(frame, payload.len() as u64);
        self.apply(frame, payload, outbox)
            .unwrap_or_else(|it| Some(self.refuse(frame, payload, it)))
    }

    /// Makes the finding, and fails a reliable queue pair.
    fn refuse(&mut self, frame: Frame, payload: &[u8], rejection: Rejection) -> Disposition {
        let Rejection { failure, receive_failure, flaw } = rejection;
        if receive_failure.is_some() {
            self.finish_receive(receive_failure, |_| {});
        }
        let what = match frame.body {
            Body::Data(Part { to: None, .. }) => What::Message,
            Body::Data(_) => What::Put,
            Body::Read { .. } => What::Get,
            Body::Signal { .. } => What::Signal,
            _ => What::Atomic,
        };
        let queue_pair = self.pair.queues().map(|_| self.pair.number);
        if queue_pair.is_some() {
            self.connection.state = State::Error;
            let (seq, bytes) = (frame.envelope.seq, payload.len() as u64);
            self.turn.nic.note_failure(TraceEvent { what, seq, bytes, ..self.route }, failure);
            self.arrivals.violated.push(self.pair.clone());
        }
        let refused = Refused::PeersRequest { what, peer: self.route.peer, queue_pair };
        self.turn.nic.report(refused, flaw);
        Disposition::Refused(failure)
    }

    fn nak_cause(&self, Frame { envelope, body }: Frame) -> Option<NakCause> {
        let Connection { state, path, expected_psn, receives, .. } = &*self.connection;
        let takes_receive =
            matches!(body, Body::Data(it) if it.to.is_none() || it.immediate.is_some());
        if !matches!(state, State::ReadyToReceive | State::ReadyToSend) {
            Some(NakCause::NotReady)
        } else if path.peer != Some(Peer { address: self.requester, pair: envelope.requester }) {
            Some(NakCause::Stranger)
        } else if envelope.psn != *expected_psn {
            Some(NakCause::OutOfSequence)
        } else {
            (takes_receive && receives.is_empty()).then_some(NakCause::NoReceive)
        }
    }

    fn trace(&mut self, Frame { envelope, body }: Frame, bytes: u64) {
        let event = TraceEvent { seq: envelope.seq, bytes, ..self.route };
        let control =
            |what, bytes| TraceEvent { what, bytes, ..event }.emit(Tracepoint::ControlReceived);
        match body {
            Body::Data(Part { to, total, .. }) => {
                let event = TraceEvent { what: to.map_or(What::Message, |_| What::Put), ..event };
                if envelope.class == Class::Small {
                    return event.emit(Tracepoint::EagerReceive);
                }
                event.emit(Tracepoint::SegmentReceived);
                let message = (event.connection, event.seq);
                let arrived = self.arrivals.partial.entry(message).or_default();
                *arrived += bytes;
                if *arrived >= total {
                    self.arrivals.partial.remove(&message);
                    TraceEvent { bytes: total, ..event }.emit(Tracepoint::Receive);
                }
            }
            Body::Read { bytes, .. } => control(What::Get, bytes),
            Body::Signal { .. } => control(What::Signal, bytes),
            _ => control(What::Atomic, bytes),
        }
    }

    /// Whether both the queue pair and the key give the peer `access`. No bytes need no key.
    fn allow(&self, at: Location, bytes: u64, access: Access) -> Result<(), Rejection> {
        if !self.connection.access.contains(access) {
            let reason = Reason::QueuePairForbids { access };
            return Err(Rejection::new(Failure::RemoteInvalidRequest, reason));
        }
        if bytes == 0 {
            return Ok(());
        }
        let checked = self.turn.regions.check(Span { at, bytes }, self.pair.domain, access);
        checked.map_err(|reason| Rejection::new(Failure::RemoteAccess, reason))
    }

    fn allow_atomic(&self, cell: Location, bytes: u64) -> Result<(), Rejection> {
        if !cell.address.is_multiple_of(bytes) {
            let reason = Reason::Misaligned { address: cell.address, alignment: bytes };
            return Err(Rejection::new(Failure::RemoteInvalidRequest, reason));
        }
        self.allow(cell, bytes, Access::REMOTE_ATOMIC)
    }

    fn apply(
        &mut self,
        frame: Frame,
        payload: &[u8],
        outbox: &mut Outbox,
    ) -> Result<Option<Disposition>, Rejection> {
        let regions = self.turn.regions;
        let failed = |reason| Rejection::new(Failure::RemoteOperation, reason);
        match frame.body {
            Body::Data(part) => self.land(part, payload)?,
            Body::Signal { cell, addend } => {
                self.allow_atomic(cell, 8)?;
                regions.add(cell, addend).map_err(failed)?;
            }
            Body::Atomic { cell, atomic } => {
                self.allow_atomic(cell, atomic.bytes() as u64)?;
                let fetched = regions.modify(cell, atomic).map_err(failed)?;
                return Ok(Some(Disposition::Applied { fetched }));
            }
            Body::Read { from, bytes, position } => {
                let at = from.advanced(position);
                self.allow(at, bytes, Access::REMOTE_READ)?;
                let reply = Frame { body: Body::Reply { position }, ..frame };
                outbox.push_from(reply, &[Span { at, bytes }], 0, bytes as usize);
                return Ok(None);
            }
            Body::Credit { .. } | Body::Ack { .. } | Body::Reply { .. } => {}
        }
        Ok(Some(Disposition::Applied { fetched: 0 }))
    }

    /// No part of a message is written unless all of it fits.
    fn land(&mut self, part: Part, payload: &[u8]) -> Result<(), Rejection> {
        let Part { to, total, position, immediate, .. } = part;
        let end = position.checked_add(payload.len() as u64).filter(|&end| end <= total);
        let end =
            end.ok_or_else(|| Rejection::new(Failure::RemoteInvalidRequest, Reason::PartPastEnd))?;
        if let Some(to) = to {
            self.allow(to, total, Access::REMOTE_WRITE)?;
            let written =
                self.turn.regions.scatter(&[Span { at: to, bytes: total }], position, payload);
            written.map_err(|reason| Rejection::new(Failure::RemoteOperation, reason))?;
        } else {
            self.fill_receive(total, position, payload)?;
        }
        if end == total && (to.is_none() || immediate.is_some()) {
            let work = to.map_or(Work::Receive, |_| Work::ReceiveOfWrite);
            self.finish_receive(None, |it| {
                (it.work, it.bytes, it.immediate) = (work, total, immediate)
            });
        }
        Ok(())
    }

    fn fill_receive(&self, total: u64, position: u64, payload: &[u8]) -> Result<(), Rejection> {
        let into = self.connection.receives.front().map_or(&[][..], |posted| &posted.receive.into);
        let room = total_bytes(into);
        if total > room {
            let reason = Reason::ReceiveTooSmall { bytes: total, room };
            let rejection = Rejection::new(Failure::RemoteInvalidRequest, reason);
            return Err(rejection.failing_receive(Failure::LocalLength));
        }
        let regions = self.turn.regions;
        let checked = regions.check_all(into, self.pair.domain, Access::LOCAL_WRITE);
        let written = checked.and_then(|()| regions.scatter(into, position, payload));
        written.map_err(|reason| {
            Rejection::new(Failure::RemoteOperation, reason.in_part(RequestPart::Receive))
                .failing_receive(Failure::LocalProtection)
        })
    }

    fn finish_receive(&mut self, failure: Option<Failure>, fill: impl FnOnce(&mut Completion)) {
        if let Some(mut completion) = self.pair.finish_receive(self.connection, failure) {
            fill(&mut completion);
            let (pair, epoch) = (self.pair.clone(), self.connection.path.epoch);
            self.arrivals.received.push(Received { pair, epoch, completion });
        }
    }
}
