//! Applies one peer's requests from one rail, and answers each.

use anyhow::{Context, Result, bail};

use crate::engine::Shared;
use crate::link::{Link, Outbox};
use crate::wire::{Class, Frame};

/// How many frames of each class a peer may have unanswered, per rail.
const CREDIT: Frame = Frame::Credit { small: 128, large: 4 };

pub(crate) struct Responder {
    peer: usize,
    pub link: Link,
}

impl Responder {
    pub fn new(peer: usize, mut link: Link) -> Self {
        link.outbox.push(CREDIT);
        Self { peer, link }
    }

    pub fn receive(&mut self, shared: &Shared) -> Result<()> {
        let peer = self.peer;
        self.link.receive(|frame, payload, outbox| apply(frame, payload, peer, shared, outbox))
    }
}

fn apply(
    frame: Frame,
    payload: &[u8],
    peer: usize,
    shared: &Shared,
    out: &mut Outbox,
) -> Result<()> {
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
        Frame::Read { seq, from, bytes, position } => {
            let read = |into: &mut [u8]| regions.read(from.advanced(position), into);
            match out.push_with(Frame::Reply { seq, position }, bytes as usize, read) {
                Ok(()) => return Ok(()),
                refused => (seq, Class::Large, "get", refused),
            }
        }
        answer => bail!("{answer:?} from rank {peer} where a request belongs"),
    };
    out.push(Frame::Ack { seq, class, applied: result.is_ok() });
    if let Err(error) = result.with_context(|| format!("a {what} from rank {peer}")) {
        shared.nic.report(&error);
    }
    Ok(())
}
