//! How the poster of a request on the relaxed transport learns that it is done.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Pending,
    Done,
    Failed,
}

#[derive(Debug, Default)]
struct Progress {
    id: u64,
    outcome: OnceLock<Status>,
    over: AtomicBool,
    fetched: AtomicU64,
}

/// Has no progress if it was ignored, or if a completion queue tells of it instead.
#[derive(Clone, Debug)]
pub struct Request(Option<Arc<Progress>>);

impl Request {
    pub(crate) fn new(id: u64) -> Self {
        Self(Some(Arc::new(Progress { id, ..Progress::default() })))
    }

    /// One that is done without having been posted.
    #[inline]
    pub fn ignored() -> Self {
        Self(None)
    }

    /// One that could not be posted.
    pub fn refused() -> Self {
        let request = Self::new(0);
        request.end(Status::Failed);
        request
    }

    /// Its number in traces.
    #[inline]
    pub fn id(&self) -> u64 {
        self.0.as_ref().map_or(0, |progress| progress.id)
    }

    /// A put may be done as soon as its source has been read.
    #[inline]
    pub fn status(&self) -> Status {
        let Some(progress) = &self.0 else { return Status::Done };
        progress.outcome.get().copied().unwrap_or(Status::Pending)
    }

    /// Whether the peer has applied it, or never will.
    #[inline]
    pub fn is_over(&self) -> bool {
        self.0.as_ref().is_none_or(|progress| progress.over.load(Ordering::Acquire))
    }

    /// Once it is over: what an atomic found in its cell.
    #[inline]
    pub fn fetched(&self) -> u64 {
        self.0.as_ref().map_or(0, |progress| progress.fetched.load(Ordering::Relaxed))
    }

    pub(crate) fn set_fetched(&self, old: u64) {
        self.0.iter().for_each(|progress| progress.fetched.store(old, Ordering::Relaxed));
    }

    /// The first outcome stands.
    pub(crate) fn finish(&self, status: Status) {
        self.0.iter().for_each(|progress| _ = progress.outcome.set(status));
    }

    pub(crate) fn end(&self, status: Status) {
        self.finish(status);
        self.0.iter().for_each(|progress| progress.over.store(true, Ordering::Release));
    }
}
