//! A non-blocking stream of bytes each way: a socket, or rings in shared memory with the socket
//! kept to wake a sleeping peer and to learn of its end.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use rustix::event::{PollFd, PollFlags};

use crate::core::arena::Arena;
use crate::core::rings::{RING_BYTES, Ring, Rings};

/// One end of a connection's rings.
pub(crate) struct Shortcut {
    pub arena: Arc<Arena>,
    pub connection: usize,
    pub dialled: bool,
}

impl Shortcut {
    /// The ring that this end reads, and the one that it writes.
    fn rings(&self) -> (&Ring, &Ring) {
        let Rings(rings) = self.arena.rings(self.connection).expect("checked on connecting");
        (&rings[usize::from(self.dialled)], &rings[usize::from(!self.dialled)])
    }
}

pub(crate) struct Pipe {
    socket: TcpStream,
    pub shortcut: Option<Shortcut>,
}

impl Pipe {
    pub fn new(socket: TcpStream, shortcut: Option<Shortcut>) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, shortcut })
    }

    pub fn interest(&self, writing: bool) -> PollFd<'_> {
        let out = if writing && self.shortcut.is_none() { PollFlags::OUT } else { PollFlags::IN };
        PollFd::new(&self.socket, PollFlags::IN | out)
    }

    /// Whether the rings have something to read or, if `writing`, room.
    pub fn has_news(&self, writing: bool) -> bool {
        self.shortcut.as_ref().map(Shortcut::rings).is_some_and(|(inward, outward)| {
            inward.unread() > 0 || writing && outward.unread() < RING_BYTES
        })
    }

    /// While this end is asleep, the peer sends a byte on the socket when there is news.
    pub fn set_asleep(&self, asleep: bool) {
        if let Some((inward, _)) = self.shortcut.as_ref().map(Shortcut::rings) {
            inward.reader_asleep.0.store(asleep.into(), SeqCst);
        }
    }

    fn wake_peer(&self, outward: &Ring) {
        let asleep = &outward.reader_asleep.0;
        if asleep.load(SeqCst) != 0 && asleep.swap(0, SeqCst) != 0 {
            // A socket that is full wakes it too, and one that is closed is noticed on reading.
            let _ = (&self.socket).write(&[0]);
        }
    }

    pub fn write(&self, from: &[u8]) -> io::Result<usize> {
        let Some((_, outward)) = self.shortcut.as_ref().map(Shortcut::rings) else {
            return (&self.socket).write(from);
        };
        let count = from.len().min(RING_BYTES - outward.unread());
        if count == 0 {
            return Err(ErrorKind::WouldBlock.into());
        }
        // SAFETY: each piece is inside both buffers, and the reader has finished with it.
        outward.pass(&outward.written, count, |at, done, bytes| unsafe {
            at.copy_from_nonoverlapping(from[done..].as_ptr(), bytes)
        });
        self.wake_peer(outward);
        Ok(count)
    }

    /// Gives 0 once the peer has gone. `polled` says that the socket is readable.
    pub fn read(&self, into: &mut [u8], polled: bool) -> io::Result<usize> {
        let Some((inward, outward)) = self.shortcut.as_ref().map(Shortcut::rings) else {
            return (&self.socket).read(into);
        };
        let gone = polled
            && (&self.socket).read(&mut [0; 64]).map_or_else(|e| !is_transient(&e), |n| n == 0);
        let count = into.len().min(inward.unread());
        if count == 0 {
            return if gone { Ok(0) } else { Err(ErrorKind::WouldBlock.into()) };
        }
        let start = inward.read.0.load(SeqCst);
        // SAFETY: each piece is inside both buffers, and the writer has finished with it.
        inward.pass(&inward.read, count, |at, done, bytes| unsafe {
            at.copy_to_nonoverlapping(into[done..].as_mut_ptr(), bytes)
        });
        // Only a writer that found the ring full can be waiting for room.
        if inward.written.0.load(SeqCst).wrapping_sub(start) >= RING_BYTES {
            self.wake_peer(outward);
        }
        Ok(count)
    }
}

pub(crate) fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
