//! One rail: a non-blocking socket with a buffer of frames in each direction.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::ops::Range;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags};

use crate::Location;
use crate::engine::Shared;
use crate::memory::Regions;
use crate::wire::{Frame, HEADER_BYTES, SEGMENT_BYTES};

/// The bit that a corrupted byte has wrong.
pub(crate) const WRONG_BIT: u8 = 0x10;

/// Frames waiting for room in the socket.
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

    /// Queues `frame` with the `bytes` bytes at `from` as its payload.
    pub fn push_from(&mut self, frame: Frame, from: Location, bytes: usize) {
        self.bytes.extend(frame.header(bytes));
        self.unread.push((from, self.bytes.len()..self.bytes.len() + bytes));
        self.bytes.resize(self.bytes.len() + bytes, 0);
    }

    pub fn corrupt_last_byte(&mut self) {
        self.corrupt.push(self.bytes.len() - 1);
    }

    fn read_payloads(&mut self, regions: &Regions) -> Result<()> {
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
    socket: Option<TcpStream>,
    pub outbox: Outbox,
    inbox: Vec<u8>,
    filled: usize,
}

impl Link {
    pub fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        let inbox = vec![0; HEADER_BYTES + SEGMENT_BYTES];
        Ok(Self { socket: Some(socket), outbox: Outbox::default(), inbox, filled: 0 })
    }

    pub fn is_open(&self) -> bool {
        self.socket.is_some()
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        let writing =
            if self.outbox.bytes.is_empty() { PollFlags::empty() } else { PollFlags::OUT };
        self.socket.as_ref().map(|socket| PollFd::new(socket, PollFlags::IN | writing))
    }

    /// Writes as much of the outbox as the socket takes.
    pub fn transmit(&mut self, shared: &Shared) {
        if let Err(error) = self.outbox.read_payloads(&shared.regions) {
            shared.nic.report(&error.context("a transfer whose source could not be read"));
            self.socket = None;
        }
        let Outbox { bytes, written, .. } = &mut self.outbox;
        while let Some(socket) = &mut self.socket
            && *written < bytes.len()
        {
            match socket.write(&bytes[*written..]) {
                Ok(count) => *written += count,
                Err(error) if is_transient(&error) => break,
                Err(_) => self.socket = None,
            }
        }
        if *written * 2 >= bytes.len() {
            bytes.drain(..std::mem::take(written));
        }
    }

    /// Reads once and hands each whole frame to `handle`. An error closes the link.
    pub fn receive(
        &mut self,
        mut handle: impl FnMut(Frame, &[u8], &mut Outbox) -> Result<()>,
    ) -> Result<()> {
        let Some(mut socket) = self.socket.take() else { return Ok(()) };
        match socket.read(&mut self.inbox[self.filled..]) {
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
        self.socket = Some(socket);
        Ok(())
    }
}

pub(crate) fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
