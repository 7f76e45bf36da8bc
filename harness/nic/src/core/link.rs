//! One rail: a pipe with a buffer of frames in each direction.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use rustix::event::PollFd;

use crate::core::arena::Arena;
use crate::core::injection::WRONG_BIT;
use crate::core::location::pieces;
use crate::core::pipe::{Pipe, is_transient};
use crate::core::regions::Regions;
use crate::core::turn::Turn;
use crate::core::wire::{Frame, HEADER_BYTES, SEGMENT_BYTES};
use crate::core::{Location, Reason, Refused, Span};

/// Frames waiting for room in the pipe.
#[derive(Default)]
pub(crate) struct Outbox {
    bytes: Vec<u8>,
    written: usize,
    /// Payloads that are still to be read from memory, all at once, in ascending order.
    unread: Vec<(Location, Range<usize>)>,
    corrupt: Vec<usize>,
}

impl Outbox {
    pub fn push(&mut self, frame: Frame, payload: &[u8]) {
        self.bytes.extend(frame.header(payload.len()));
        self.bytes.extend(payload);
    }

    /// Queues `frame` with `bytes` bytes from `position` on of `spans` as its payload. They are read
    /// in this turn of the engine.
    pub fn push_from(&mut self, frame: Frame, spans: &[Span], position: u64, bytes: usize) {
        self.bytes.extend(frame.header(bytes));
        let start = self.bytes.len();
        let placed = |(at, part): (_, Range<usize>)| (at, start + part.start..start + part.end);
        self.unread.extend(pieces(spans, position, bytes).map(placed));
        self.bytes.resize(start + bytes, 0);
    }

    /// Where the next frame will be, until the outbox is next transmitted.
    pub fn end(&self) -> usize {
        self.bytes.len()
    }

    /// Puts `frame` in place of the one at `position`. Neither has a payload.
    pub fn replace(&mut self, position: usize, frame: Frame) {
        self.bytes[position..][..HEADER_BYTES].copy_from_slice(&frame.header(0));
    }

    pub fn corrupt_last_byte(&mut self) {
        self.corrupt.push(self.bytes.len() - 1);
    }

    fn read_payloads(&mut self, regions: &Regions) -> Result<(), Reason> {
        let (mut rest, mut passed, mut reads) = (&mut self.bytes[..], 0, Vec::new());
        for (from, range) in self.unread.drain(..) {
            let (payload, after) = rest[range.start - passed..].split_at_mut(range.len());
            reads.push((from, payload));
            (rest, passed) = (after, range.end);
        }
        regions.read_many(reads)?;
        self.corrupt.drain(..).for_each(|at| self.bytes[at] ^= WRONG_BIT);
        Ok(())
    }
}

pub(crate) struct Link {
    /// `None` once the peer has gone.
    pipe: Option<Pipe>,
    pub outbox: Outbox,
    inbox: Vec<u8>,
    filled: usize,
    /// Whether the last poll found the socket readable.
    pub polled: bool,
}

impl Link {
    pub fn new(pipe: Pipe) -> Self {
        let inbox = vec![0; HEADER_BYTES + SEGMENT_BYTES];
        Self { pipe: Some(pipe), outbox: Outbox::default(), inbox, filled: 0, polled: false }
    }

    pub fn is_open(&self) -> bool {
        self.pipe.is_some()
    }

    /// The dialler's arena, if the link goes through it.
    pub fn arena(&self) -> Option<&Arc<Arena>> {
        Some(&self.pipe.as_ref()?.shortcut.as_ref()?.arena)
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        self.pipe.as_ref().map(|pipe| pipe.interest(!self.outbox.bytes.is_empty()))
    }

    /// Whether there is work that shows without a poll.
    pub fn has_news(&self) -> bool {
        self.pipe.as_ref().is_some_and(|pipe| pipe.has_news(!self.outbox.bytes.is_empty()))
    }

    pub fn set_asleep(&self, asleep: bool) {
        self.pipe.iter().for_each(|pipe| pipe.set_asleep(asleep));
    }

    /// Writes as much of the outbox as the pipe takes.
    pub fn transmit(&mut self, turn: &Turn) {
        if self.outbox.bytes.is_empty() {
            return;
        }
        if let Err(reason) = self.outbox.read_payloads(turn.regions) {
            turn.nic.report(Refused::UnreadableTransfer, reason);
            self.pipe = None;
        }
        let Outbox { bytes, written, .. } = &mut self.outbox;
        while let Some(pipe) = &self.pipe
            && *written < bytes.len()
        {
            match pipe.write(&bytes[*written..]) {
                Ok(count) => *written += count,
                Err(error) if is_transient(&error) => break,
                Err(_) => self.pipe = None,
            }
        }
        if *written * 2 >= bytes.len() {
            bytes.drain(..std::mem::take(written));
        }
    }

    /// Reads once, if there is reason to, and hands each whole frame to `handle`. An error closes
    /// the link.
    pub fn receive(
        &mut self,
        mut handle: impl FnMut(Frame, &[u8], &mut Outbox) -> Result<()>,
    ) -> Result<()> {
        let polled = std::mem::take(&mut self.polled);
        let Some(pipe) = self.pipe.take_if(|pipe| polled || pipe.has_news(false)) else {
            return Ok(());
        };
        match pipe.read(&mut self.inbox[self.filled..], polled) {
            Ok(count @ 1..) => self.filled += count,
            Err(error) if is_transient(&error) => {}
            _ => return Ok(()),
        }
        let mut consumed = 0;
        while let Some((frame, payload)) = Frame::decode(&self.inbox[consumed..self.filled])? {
            consumed += HEADER_BYTES + payload.len();
            handle(frame, payload, &mut self.outbox)?;
        }
        if consumed > 0 {
            self.inbox.copy_within(consumed..self.filled, 0);
            self.filled -= consumed;
        }
        self.pipe = Some(pipe);
        Ok(())
    }
}
