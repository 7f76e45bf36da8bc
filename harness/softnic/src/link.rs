//! One rail: a non-blocking socket with a buffer of frames in each direction.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags};

use crate::wire::{Frame, HEADER_BYTES, SEGMENT_BYTES};

/// Frames waiting for room in the socket.
#[derive(Default)]
pub(crate) struct Outbox {
    bytes: Vec<u8>,
    written: usize,
}

impl Outbox {
    pub fn push(&mut self, frame: Frame) {
        self.bytes.extend(frame.header(0));
    }

    /// Queues `frame` with a payload that `fill` writes, or nothing if `fill` fails.
    pub fn push_with(
        &mut self,
        frame: Frame,
        payload_bytes: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let start = self.bytes.len();
        self.bytes.extend(frame.header(payload_bytes));
        self.bytes.resize(start + HEADER_BYTES + payload_bytes, 0);
        fill(&mut self.bytes[start + HEADER_BYTES..]).inspect_err(|_| self.bytes.truncate(start))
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
    pub fn transmit(&mut self) {
        let Outbox { bytes, written } = &mut self.outbox;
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
