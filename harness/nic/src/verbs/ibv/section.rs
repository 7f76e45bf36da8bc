//! The critical sections of the extended calls, which one call opens and a later one closes.

use parking_lot::{Condvar, Mutex};

use crate::verbs::error::{CallError, CallResult, invalid, require};

struct Open<T> {
    thread: libc::pthread_t,
    state: T,
}

/// A lock that is held between calls, and what those calls share.
pub struct Section<T> {
    /// The function that opens it.
    opener: &'static str,
    open: Mutex<Option<Open<T>>>,
    closed: Condvar,
}

impl<T> Section<T> {
    pub fn opened_by(opener: &'static str) -> Self {
        Self { opener, open: Mutex::new(None), closed: Condvar::new() }
    }

    /// Waits for other threads to leave, and opens it unless `start` fails.
    pub fn enter(&self, start: impl FnOnce() -> CallResult<T>) -> CallResult {
        // SAFETY: it has no conditions.
        let thread = unsafe { libc::pthread_self() };
        let mut open = self.open.lock();
        // The real library would wait for itself for ever.
        let is_inside = open.as_ref().is_some_and(|open| open.thread == thread);
        require!(!is_inside, "this thread has not ended its last {}", self.opener);
        self.closed.wait_while(&mut open, |open| open.is_some());
        *open = Some(Open { thread, state: start()? });
        Ok(())
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> CallResult<R>) -> CallResult<R> {
        work(&mut self.open.lock().as_mut().ok_or_else(|| self.not_open())?.state)
    }

    /// Closes it once `finish` has run, whether or not that fails.
    pub fn leave(&self, finish: impl FnOnce(T) -> CallResult) -> CallResult {
        let mut open = self.open.lock();
        let state = open.take().ok_or_else(|| self.not_open())?.state;
        self.closed.notify_all();
        finish(state)
    }

    fn not_open(&self) -> CallError {
        invalid(format!("it does not follow a successful {}", self.opener))
    }
}
