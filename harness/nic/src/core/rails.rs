//! The rails to one peer: cutting requests into frames, as far as the peer's credits allow.
//!
//! Small frames, and all those of a reliable queue pair, share the first rail, so they arrive in
//! the order sent. Other large messages go in segments over all rails.

use std::sync::atomic::Ordering::Relaxed;

use crate::trace::{TraceEvent, Tracepoint, What};
use anyhow::{Result, bail};

use crate::core::arena::Slot;
use crate::core::injection::WRONG_BIT;
use crate::core::link::Link;
use crate::core::outstanding::OutstandingRequest;
use crate::core::turn::Turn;
use crate::core::wire::{
    Body, Class, Dynamic, EAGER_BYTES, Envelope, Frame, Part, SEGMENT_BYTES, SLOT_BYTES, Staged,
    psn_after,
};
use crate::core::{Data, Failure, QueuePair, Refused, Signal, Verb};

/// What a request's frames say of its queue pair.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub requester: &'a QueuePair,
    pub mtu: u16,
    /// It is an initiator, and all its earlier requests are over.
    pub connects: bool,
}

pub(crate) struct Rails {
    /// The device, connection and peer of its events.
    pub route: TraceEvent,
    pub links: Vec<Link>,
    /// The peer's credits on each rail, by [`Class`].
    credits: Vec<[u64; 2]>,
    /// The slots that the peer is reading.
    lent: Vec<Slot>,
}

impl Rails {
    pub fn new(route: TraceEvent, links: Vec<Link>) -> Self {
        Self { route, credits: vec![[0; 2]; links.len()], links, lent: Vec::new() }
    }

    /// Whether the peer can be reached. If not, the slots that it held are taken back.
    pub fn check_open(&mut self) -> bool {
        let is_open = !self.links.is_empty() && self.links.iter().all(Link::is_open);
        self.lent.retain(|_| is_open);
        is_open
    }

    pub fn transmit(&mut self, turn: &Turn) {
        self.links.iter_mut().for_each(|link| link.transmit(turn));
    }

    /// The rail with the most credits of `class`, if it has any.
    fn rail_for(&self, class: Class, origin: Origin) -> Option<usize> {
        let in_order = class == Class::Small || origin.requester.queues().is_some();
        let usable = self.credits.iter().enumerate().take(if in_order { 1 } else { usize::MAX });
        let (rail, credits) = usable.max_by_key(|(_, credits)| credits[class as usize])?;
        (credits[class as usize] > 0).then_some(rail)
    }

    /// Spends a credit on `request`'s next frame.
    fn envelope(
        &mut self,
        rail: usize,
        class: Class,
        request: &mut OutstandingRequest,
        origin: Origin,
    ) -> Envelope {
        self.credits[rail][class as usize] -= 1;
        request.unanswered[class as usize] += 1;
        let psn = origin.requester.next_psn.load(Relaxed);
        origin.requester.next_psn.store(psn_after(psn), Relaxed);
        if request.position == Some(0) {
            (request.first_psn, request.has_been_sent) = (psn, true);
        }
        let connects = origin.connects && request.position == Some(0);
        Envelope {
            seq: request.trace.seq,
            class,
            requester: origin.requester.number,
            responder: request.responder,
            psn,
            mtu: origin.mtu,
            dynamic: request.work.destination.map(|it| Dynamic { key: it.key, connects }),
        }
    }

    /// Sends as much of a prepared request as credits allow, but not its signal.
    pub fn send(&mut self, request: &mut OutstandingRequest, origin: Origin, turn: &Turn) {
        match request.work.verb {
            Verb::Malformed(failure) => request.fail(failure),
            Verb::Nothing(_) | Verb::Wait { .. } => request.position = None,
            _ => {
                if !self.send_staged(request, origin, turn) {
                    self.send_frames(request, origin);
                }
            }
        }
    }

    /// Sends a large message through the staging slots, so that the peer reads one while the next
    /// is filled. Says whether that is the way for this request.
    fn send_staged(
        &mut self,
        request: &mut OutstandingRequest,
        origin: Origin,
        turn: &Turn,
    ) -> bool {
        // Smaller messages are better read in batches.
        let is_large = request.trace.bytes >= SEGMENT_BYTES as u64;
        let arena = self.links.first().and_then(Link::arena).filter(|_| is_large).cloned();
        let Some(arena) = arena else { return false };
        while let Some(position) = request.position {
            let Some((Data::Gather(spans), part)) = message(request, position) else {
                return false;
            };
            // Slots that other peers hold may be long in coming back.
            let Some(mut slot) = arena.take_slot() else { return !self.lent.is_empty() };
            let Some(rail) = self.rail_for(Class::Large, origin) else { break };
            let bytes = (part.total - position).min(SLOT_BYTES as u64);
            let staged = slot.bytes(bytes as usize);
            if let Err(reason) = turn.regions.gather(spans, position, staged) {
                turn.nic.report(Refused::UnreadableTransfer, reason);
                request.fail(Failure::LocalProtection);
                break;
            }
            let envelope = self.envelope(rail, Class::Large, request, origin);
            request.advance(bytes);
            if request.handling.corrupt && request.position.is_none() {
                staged[staged.len() - 1] ^= WRONG_BIT;
            }
            let staged = Some(Staged { slot: slot.index, bytes: bytes as u32 });
            TraceEvent { bytes, ..request.trace }.emit(Tracepoint::SegmentStarted);
            self.lent.push(slot);
            self.links[rail]
                .outbox
                .push(Frame { envelope, body: Body::Data(Part { staged, ..part }) }, &[]);
            self.links[rail].transmit(turn);
        }
        true
    }

    fn send_frames(&mut self, request: &mut OutstandingRequest, origin: Origin) {
        let total = request.trace.bytes;
        let class = if total <= EAGER_BYTES as u64 { Class::Small } else { Class::Large };
        while let Some(position) = request.position
            && let Some(rail) = self.rail_for(class, origin)
        {
            let envelope = self.envelope(rail, class, request, origin);
            let bytes = (total - position).min(SEGMENT_BYTES as u64);
            request.advance(bytes);
            let event = TraceEvent { rail: rail as u16, bytes, ..request.trace };
            let (outbox, frame) = (&mut self.links[rail].outbox, |body| Frame { envelope, body });
            match (&request.work.verb, message(request, position)) {
                (_, Some((data, part))) => {
                    let (frame, length) = (frame(Body::Data(part)), bytes as usize);
                    match data {
                        Data::Gather(spans) => outbox.push_from(frame, spans, position, length),
                        Data::Inline(all) => {
                            outbox.push(frame, &all[position as usize..][..length])
                        }
                    }
                    if request.handling.corrupt && request.position.is_none() && bytes > 0 {
                        outbox.corrupt_last_byte();
                    }
                    if class == Class::Large {
                        event.emit(Tracepoint::SegmentStarted);
                    }
                    continue;
                }
                (&Verb::Read { from, .. }, _) => {
                    outbox.push(frame(Body::Read { from, bytes, position }), &[])
                }
                (&Verb::Atomic { cell, atomic, .. }, _) => {
                    outbox.push(frame(Body::Atomic { cell, atomic }), &[])
                }
                (other, _) => unreachable!("{other:?} has no frames"),
            }
            event.emit(Tracepoint::ControlSent);
        }
    }

    pub fn send_signal(&mut self, request: &mut OutstandingRequest, origin: Origin) {
        if let Some(Signal { cell, addend, .. }) = request.signal_unsent
            && let Some(rail) = self.rail_for(Class::Small, origin)
        {
            let envelope = self.envelope(rail, Class::Small, request, origin);
            self.links[rail]
                .outbox
                .push(Frame { envelope, body: Body::Signal { cell, addend } }, &[]);
            request.signal_unsent = None;
            TraceEvent { what: What::Signal, bytes: 0, ..request.trace }
                .emit(Tracepoint::ControlSent);
        }
    }

    /// Takes back credits and slots, and hands each answer to `handle` with its rail.
    pub fn receive(
        &mut self,
        mut handle: impl FnMut(Frame, &[u8], u16) -> Result<()>,
    ) -> Result<()> {
        let (lent, route) = (&mut self.lent, self.route);
        for ((link, credits), rail) in self.links.iter_mut().zip(&mut self.credits).zip(0..) {
            link.receive(|frame, payload, _| {
                match frame.body {
                    Body::Credit { small, large } => {
                        *credits = [small, large];
                        TraceEvent { what: What::Credit, rail, ..route }
                            .emit(Tracepoint::ControlReceived);
                        return Ok(());
                    }
                    Body::Ack { slot: Some(index), .. } => lent.retain(|slot| slot.index != index),
                    Body::Ack { .. } | Body::Reply { .. } => {}
                    request => bail!("{request:?} where an answer belongs"),
                }
                let credit = &mut credits[frame.envelope.class as usize];
                *credit = credit.saturating_add(1);
                handle(frame, payload, rail)
            })?;
        }
        Ok(())
    }
}

/// The data of a write or a send, and the heading of its part at `position`.
fn message(request: &OutstandingRequest, position: u64) -> Option<(&Data, Part)> {
    let (data, to, immediate) = match &request.work.verb {
        Verb::Write { data, to, immediate } => (data, Some(*to), *immediate),
        Verb::Send { data, immediate } => (data, None, *immediate),
        _ => return None,
    };
    let (total, solicited) = (request.trace.bytes, request.work.solicited);
    Some((data, Part { to, total, position, immediate, solicited, staged: None }))
}
