//! What a queue pair does with one frame of a peer's: drops it, refuses it, or applies it.

use std::sync::Arc;

use crate::core::arrivals::{Arrivals, Received, Violated};
use crate::core::link::Outbox;
use crate::core::location::total_bytes;
use crate::core::pair::Connection;
use crate::core::turn::Turn;
use crate::core::wire::{
    Body, Class, Disposition, Envelope, Frame, Nak, NakCause, Part, psn_after,
};
use crate::core::{
    Access, Address, Completion, Failure, Flaw, Location, Peer, QueuePair, Reason, Refused,
    RequestPart, Role, Span, State, Work,
};
use crate::trace::{TraceEvent, Tracepoint, What};

/// A target outlives the mistakes of its initiators.
pub(crate) fn fails_with_its_peer(pair: &QueuePair) -> bool {
    pair.queues().is_some_and(|queues| queues.role == Role::Connected)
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
pub(crate) struct Incoming<'a> {
    pub turn: &'a Turn<'a>,
    pub requester: Address,
    pub route: TraceEvent,
    pub pair: &'a Arc<QueuePair>,
    pub connection: &'a mut Connection,
    pub arrivals: &'a mut Arrivals,
}

impl Incoming<'_> {
    /// Gives the acknowledgement's outcome, or `None` if it has queued a reply.
    pub fn take(
        &mut self,
        frame: Frame,
        payload: &[u8],
        outbox: &mut Outbox,
    ) -> Option<Disposition> {
        if self.pair.queues().is_some() {
            if let Some(cause) = self.nak_cause(frame) {
                self.disconnect(frame.envelope);
                let rnr_micros = self.connection.rnr_delay.as_micros() as u64;
                return Some(Disposition::Dropped(Nak { cause, rnr_micros }));
            }
            self.connection.expected_psn = psn_after(frame.envelope.psn);
            self.route.queue_pair = self.pair.number;
        }
        self.trace(frame, payload.len() as u64);
        self.check_terms(frame)
            .and_then(|()| self.apply(frame, payload, outbox))
            .unwrap_or_else(|it| Some(self.refuse(frame, payload, it)))
    }

    fn sender(&self, envelope: Envelope) -> Peer {
        Peer { address: self.requester, pair: envelope.requester }
    }

    fn disconnect(&mut self, envelope: Envelope) {
        if envelope.dynamic.is_some() {
            self.connection.disconnected.insert(self.sender(envelope));
        }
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
        self.disconnect(frame.envelope);
        if fails_with_its_peer(self.pair) {
            self.connection.state = State::Error;
            let (seq, bytes) = (frame.envelope.seq, payload.len() as u64);
            self.turn.nic.note_failure(TraceEvent { what, seq, bytes, ..self.route }, failure);
            self.arrivals.violated.push(Violated { pair: self.pair.clone(), failure });
        }
        let refused = Refused::PeersRequest { what, peer: self.route.peer, queue_pair };
        self.turn.nic.report(refused, flaw);
        Disposition::Refused(failure)
    }

    fn nak_cause(&mut self, Frame { envelope, body }: Frame) -> Option<NakCause> {
        let sender = self.sender(envelope);
        let connection = &mut *self.connection;
        if !matches!(connection.state, State::ReadyToReceive | State::ReadyToSend) {
            return Some(NakCause::NotReady);
        }
        let is_in_sequence = match (self.pair.role(), envelope.dynamic) {
            (Role::Connected, None) if connection.path.peer == Some(sender) => {
                envelope.psn == connection.expected_psn
            }
            (Role::Target { .. }, Some(dynamic)) => {
                if dynamic.connects {
                    connection.disconnected.remove(&sender);
                }
                !connection.disconnected.contains(&sender)
            }
            _ => return Some(NakCause::Stranger),
        };
        if !is_in_sequence {
            return Some(NakCause::OutOfSequence);
        }
        let takes_receive =
            matches!(body, Body::Data(it) if it.to.is_none() || it.immediate.is_some());
        (takes_receive && !self.pair.find_receive(connection)).then_some(NakCause::NoReceive)
    }

    /// Whether the frame keeps to what a reliable queue pair was set up for.
    fn check_terms(&self, Frame { envelope, body }: Frame) -> Result<(), Rejection> {
        let Some(queues) = self.pair.queues() else { return Ok(()) };
        if let (Role::Target { key }, Some(given)) = (queues.role, envelope.dynamic)
            && given.key != key
        {
            let reason = Reason::WrongTargetKey { key: given.key };
            return Err(Rejection::new(Failure::RemoteAccess, reason));
        }
        let (requester, responder) = (envelope.mtu, self.connection.path.mtu);
        let reason = match body {
            Body::Read { .. } | Body::Atomic { .. } if !self.connection.answers_fetches => {
                Reason::NoResponderResources
            }
            Body::Atomic { atomic, .. }
                if self.connection.refuses_masked_atomics && !atomic.is_standard() =>
            {
                Reason::MaskedAtomic
            }
            // Every packet of a message but its last is exactly as long as the MTU.
            Body::Data(Part { total: bytes, .. }) | Body::Read { bytes, .. }
                if requester != responder && bytes > requester.min(responder).into() =>
            {
                Reason::MtusDiffer { requester, responder }
            }
            _ => return Ok(()),
        };
        Err(Rejection::new(Failure::RemoteInvalidRequest, reason))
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
        let Part { to, total, position, immediate, solicited, .. } = part;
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
                (it.work, it.bytes) = (work, total);
                (it.immediate, it.solicited) = (immediate, solicited);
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
        let domain = self.pair.shared_receives().map_or(self.pair.domain, |shared| shared.domain);
        let checked = regions.check_all(into, domain, Access::LOCAL_WRITE);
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
