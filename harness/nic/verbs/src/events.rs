//! A queue of events behind a descriptor that is readable while it has any.

use std::collections::VecDeque;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use anyhow::Result;
use parking_lot::Mutex;
use rustix::event::{EventfdFlags, eventfd};

use crate::boundary::{CallResult, Refusal};

pub struct Events<T> {
    count: OwnedFd,
    queue: Mutex<VecDeque<T>>,
}

impl<T> Events<T> {
    pub fn new() -> Result<Self> {
        let count = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::SEMAPHORE)?;
        Ok(Self { count, queue: Mutex::default() })
    }

    pub fn descriptor(&self) -> RawFd {
        self.count.as_raw_fd()
    }

    pub fn raise(&self, event: T) {
        self.queue.lock().push_back(event);
        // It fails only when the count is full.
        let _ = rustix::io::write(&self.count, &1u64.to_ne_bytes());
    }

    /// Waits for one, unless the program has made the descriptor non-blocking.
    pub fn next(&self) -> CallResult<T> {
        loop {
            rustix::io::read(&self.count, &mut [0; 8])
                .map_err(|it| Refusal::Quiet(it.raw_os_error()))?;
            if let Some(event) = self.queue.lock().pop_front() {
                return Ok(event);
            }
        }
    }

    pub fn withdraw(&self, is_stale: impl Fn(&T) -> bool) {
        self.queue.lock().retain(|event| !is_stale(event));
    }
}
