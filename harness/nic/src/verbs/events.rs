//! A queue of events behind a descriptor that is readable while it has any.

use std::collections::VecDeque;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use anyhow::Result;
use parking_lot::Mutex;
use rustix::net::{RecvFlags, SendFlags, recv, send};

use crate::verbs::error::{CallError, CallResult};

/// The socket holds one byte exactly while the queue has events. Both change under the queue's lock.
pub struct Events<T> {
    watched: UnixStream,
    feed: UnixStream,
    queue: Mutex<VecDeque<T>>,
}

impl<T> Events<T> {
    pub fn new() -> Result<Self> {
        let (watched, feed) = UnixStream::pair()?;
        Ok(Self { watched, feed, queue: Mutex::default() })
    }

    pub fn descriptor(&self) -> RawFd {
        self.watched.as_raw_fd()
    }

    pub fn raise(&self, event: T) {
        let mut queue = self.queue.lock();
        if queue.is_empty() {
            // It fails only if the program has closed the descriptor, and so does not listen.
            let _ = send(&self.feed, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        }
        queue.push_back(event);
    }

    /// Waits for one, unless the program has made the descriptor non-blocking. `on_taking` runs
    /// under the lock, so whoever withdraws an event finds it either queued or taken.
    pub fn next(&self, on_taking: impl FnOnce(&T)) -> CallResult<T> {
        loop {
            // A peek blocks, and is interrupted, as a read of a real adapter's descriptor would be.
            recv(&self.watched, &mut [0], RecvFlags::PEEK)
                .map_err(|error| CallError::Quiet(error.raw_os_error()))?;
            let mut queue = self.queue.lock();
            if let Some(event) = queue.pop_front() {
                self.silence_if_empty(&queue);
                on_taking(&event);
                return Ok(event);
            }
        }
    }

    pub fn withdraw(&self, is_stale: impl Fn(&T) -> bool) {
        let mut queue = self.queue.lock();
        queue.retain(|event| !is_stale(event));
        self.silence_if_empty(&queue);
    }

    fn silence_if_empty(&self, queue: &VecDeque<T>) {
        if queue.is_empty() {
            // It fails if the byte is gone already.
            let _ = recv(&self.watched, &mut [0], RecvFlags::DONTWAIT);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In between, its object could be destroyed with the event on its way to the program.
    #[test]
    fn an_event_cannot_be_withdrawn_while_it_is_being_taken() {
        let events = Events::new().unwrap();
        events.raise(7);
        let mut was_locked = false;
        assert_eq!(events.next(|_| was_locked = events.queue.is_locked()).ok(), Some(7));
        assert!(was_locked);
    }
}
