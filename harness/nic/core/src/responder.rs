//! Applies one peer's requests from one rail, and answers each.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use gin_trace::{TraceEvent, Tracepoint, What};

use crate::Location;
use crate::arena::Arena;
use crate::link::{Link, Outbox};
use crate::shared::Shared;
use crate::wire::{Class, Frame};

/// How many frames of each class a peer may have unanswered, per rail.
const CREDIT: Frame = Frame::Credit { small: 512, large: 8 };

/// How many bytes have come of each put that is in segments, by connection and sequence number.
pub(crate) type Arrivals = HashMap<(u32, u64), u64>;

pub(crate) struct Responder {
    /// The device, rail, connection and peer of its events.
    route: TraceEvent,
    pub link: Link,
    arena: Option<Arc<Arena>>,
}

impl Responder {
    pub fn new(route: TraceEvent, mut link: Link) -> Self {
        link.outbox.push(CREDIT, &[]);
        TraceEvent { what: What::Credit, ..route }.emit(Tracepoint::ControlSent);
        Self { route, arena: link.arena().cloned(), link }
    }

    pub fn receive(&mut self, shared: &Shared, arrivals: &mut Arrivals) -> Result<()> {
        let (route, arena) = (self.route, &self.arena);
        self.link.receive(|frame, mut payload, outbox| {
            if let Frame::Staged { slot, bytes, .. } = frame {
                let arena = arena.as_ref().context("a staged put without shared memory")?;
                // SAFETY: the sender leaves the slot alone until this frame is answered.
                payload = unsafe { &*arena.slot(slot, bytes as usize) };
            }
            trace(frame, TraceEvent { bytes: payload.len() as u64, ..route }, arrivals);
            apply(frame, payload, route.peer, shared, outbox)
        })
    }
}

fn trace(frame: Frame, event: TraceEvent, arrivals: &mut Arrivals) {
    match frame {
        Frame::Eager { seq, .. } => TraceEvent { seq, ..event }.emit(Tracepoint::EagerReceive),
        Frame::Signal { seq, .. } => {
            TraceEvent { seq, what: What::Signal, ..event }.emit(Tracepoint::ControlReceived)
        }
        Frame::Read { seq, bytes, .. } => {
            TraceEvent { seq, bytes, what: What::Get, ..event }.emit(Tracepoint::ControlReceived)
        }
        Frame::Atomic { seq, .. } => {
            TraceEvent { seq, what: What::Atomic, ..event }.emit(Tracepoint::ControlReceived)
        }
        Frame::Segment { seq, total, .. } | Frame::Staged { seq, total, .. } => {
            TraceEvent { seq, ..event }.emit(Tracepoint::SegmentReceived);
            let arrived = arrivals.entry((event.connection, seq)).or_default();
            *arrived += event.bytes;
            if *arrived >= total {
                arrivals.remove(&(event.connection, seq));
                TraceEvent { seq, bytes: total, ..event }.emit(Tracepoint::Receive);
            }
        }
        _ => {}
    }
}

fn apply(frame: Frame, payload: &[u8], peer: u32, shared: &Shared, out: &mut Outbox) -> Result<()> {
    let regions = &shared.regions;
    // No part of a put is written unless all of it fits.
    let write_part = |to: Location, total, position| {
        regions.check(to, total).and_then(|()| regions.write(to.advanced(position), payload))
    };
    let mut value = 0;
    let (seq, class, what, result) = match frame {
        Frame::Eager { seq, to } => (seq, Class::Small, "a put", regions.write(to, payload)),
        Frame::Signal { seq, cell, addend } => {
            (seq, Class::Small, "a signal", regions.add(cell, addend))
        }
        Frame::Atomic { seq, cell, atomic } => {
            (seq, Class::Small, "an atomic", regions.modify(cell, atomic).map(|old| value = old))
        }
        Frame::Segment { seq, to, total, position } => {
            (seq, Class::Large, "a put", write_part(to, total, position))
        }
        Frame::Staged { seq, to, total, position, slot, .. } => {
            value = u64::from(slot) + 1;
            (seq, Class::Large, "a put", write_part(to, total, position))
        }
        Frame::Read { seq, from, bytes, position, class } => {
            let from = from.advanced(position);
            match regions.check(from, bytes) {
                Ok(()) => {
                    out.push_from(Frame::Reply { seq, position, class }, from, bytes as usize);
                    return Ok(());
                }
                refused => (seq, class, "a get", refused),
            }
        }
        answer => bail!("{answer:?} from rank {peer} where a request belongs"),
    };
    out.push(Frame::Ack { seq, class, applied: result.is_ok(), value }, &[]);
    if let Err(error) = result.with_context(|| format!("{what} from rank {peer}")) {
        shared.nic.report(&error);
    }
    Ok(())
}
