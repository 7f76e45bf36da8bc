//! Applies one peer's requests from one rail, and answers each.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use gin_trace::{Event, Kind, What};

use crate::engine::Shared;
use crate::link::{Link, Outbox};
use crate::wire::{Class, Frame};

/// How many frames of each class a peer may have unanswered, per rail.
const CREDIT: Frame = Frame::Credit { small: 512, large: 4 };

/// How many bytes have come of each put that is in segments, by connection and sequence number.
pub(crate) type Arrivals = HashMap<(u32, u64), u64>;

pub(crate) struct Responder {
    /// The device, rail, connection and peer of its events.
    route: Event,
    pub link: Link,
}

impl Responder {
    pub fn new(route: Event, mut link: Link) -> Self {
        link.outbox.push(CREDIT, &[]);
        Event { what: What::Credit, ..route }.emit(Kind::ControlSent);
        Self { route, link }
    }

    pub fn receive(&mut self, shared: &Shared, arrivals: &mut Arrivals) -> Result<()> {
        let route = self.route;
        self.link.receive(|frame, payload, outbox| {
            trace(frame, Event { bytes: payload.len() as u64, ..route }, arrivals);
            apply(frame, payload, route.peer, shared, outbox)
        })
    }
}

fn trace(frame: Frame, event: Event, arrivals: &mut Arrivals) {
    match frame {
        Frame::Eager { seq, .. } => Event { seq, ..event }.emit(Kind::EagerReceive),
        Frame::Signal { seq, .. } => {
            Event { seq, what: What::Signal, ..event }.emit(Kind::ControlReceived)
        }
        Frame::Read { seq, bytes, .. } => {
            Event { seq, bytes, what: What::Get, ..event }.emit(Kind::ControlReceived)
        }
        Frame::Segment { seq, total, .. } => {
            Event { seq, ..event }.emit(Kind::SegmentReceived);
            let arrived = arrivals.entry((event.connection, seq)).or_default();
            *arrived += event.bytes;
            if *arrived >= total {
                arrivals.remove(&(event.connection, seq));
                Event { seq, bytes: total, ..event }.emit(Kind::Receive);
            }
        }
        _ => {}
    }
}

fn apply(frame: Frame, payload: &[u8], peer: u32, shared: &Shared, out: &mut Outbox) -> Result<()> {
    let regions = &shared.regions;
    let (seq, class, what, result) = match frame {
        Frame::Eager { seq, to } => (seq, Class::Small, "put", regions.write(to, payload)),
        Frame::Signal { seq, cell, addend } => {
            (seq, Class::Small, "signal", regions.add(cell, addend))
        }
        Frame::Segment { seq, to, total, position } => {
            // No part of a put is written unless all of it fits.
            let written = regions.check(to, total);
            let written = written.and_then(|()| regions.write(to.advanced(position), payload));
            (seq, Class::Large, "put", written)
        }
        Frame::Read { seq, from, bytes, position, class } => {
            match regions.check(from.advanced(position), bytes) {
                Ok(()) => {
                    out.push_from(
                        Frame::Reply { seq, position, class },
                        from.advanced(position),
                        bytes as usize,
                    );
                    return Ok(());
                }
                refused => (seq, class, "get", refused),
            }
        }
        answer => bail!("{answer:?} from rank {peer} where a request belongs"),
    };
    out.push(Frame::Ack { seq, class, applied: result.is_ok() }, &[]);
    if let Err(error) = result.with_context(|| format!("a {what} from rank {peer}")) {
        shared.nic.report(&error);
    }
    Ok(())
}
