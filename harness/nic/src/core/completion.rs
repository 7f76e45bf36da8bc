//! Completions, and the queues that hold them until they are polled.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use strum::{Display, FromRepr};

/// The errors of InfiniBand's completions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, FromRepr, Serialize, Deserialize)]
#[strum(serialize_all = "snake_case")]
#[repr(u8)]
pub enum Failure {
    LocalLength,
    /// The request is malformed.
    LocalOperation,
    /// A local key does not allow it.
    LocalProtection,
    /// The queue pair had already failed.
    Flushed,
    RemoteInvalidRequest,
    /// The peer's key does not allow it.
    RemoteAccess,
    RemoteOperation,
    /// The peer never took it.
    RetryExceeded,
    /// The peer never had a receive for it.
    ReceiverNotReady,
}

impl Failure {
    /// Whether the peer has looked at the request and refused it, which is a finding there.
    pub fn is_peers_refusal(self) -> bool {
        matches!(self, Self::RemoteInvalidRequest | Self::RemoteAccess | Self::RemoteOperation)
    }
}

/// What has completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Write,
    Send,
    Read,
    FetchAdd,
    CompareSwap,
    /// A request that moves nothing.
    Other,
    Receive,
    /// A receive that a write with immediate data took.
    ReceiveOfWrite,
}

#[derive(Clone, Debug)]
pub struct Completion {
    pub id: u64,
    /// The number of its queue pair.
    pub pair: u32,
    pub work: Work,
    pub failure: Option<Failure>,
    pub bytes: u64,
    pub immediate: Option<u32>,
    /// Whether the sender of what was received has asked for an event.
    pub solicited: bool,
    /// Counts the finished requests of its work queue. Polling this raises that to `place`.
    pub(crate) finished: Arc<AtomicU64>,
    /// Its request's place in that queue, from 1.
    pub(crate) place: u64,
}

/// Is told of an error that no completion can carry.
pub type Alarm = Box<dyn Fn() + Send + Sync>;

/// The completions that an armed queue tells of. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Awaited {
    /// Those that have failed, and receives whose sender asked for an event.
    Solicited,
    Any,
}

struct Watch {
    awaited: Awaited,
    notify: Box<dyn FnOnce() + Send>,
}

#[derive(Default)]
struct Entries {
    capacity: usize,
    unpolled: VecDeque<Completion>,
    overflowed: bool,
    watch: Option<Watch>,
}

pub struct CompletionQueue {
    entries: Mutex<Entries>,
    produced: AtomicU64,
    polled: AtomicU64,
    on_overflow: Alarm,
}

impl fmt::Debug for CompletionQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a completion queue that has had {}", self.produced())
    }
}

impl CompletionQueue {
    /// One completion more than `capacity` breaks it for good.
    pub fn new(capacity: usize, on_overflow: Alarm) -> Arc<Self> {
        Arc::new(Self {
            entries: Mutex::new(Entries { capacity, ..Entries::default() }),
            produced: AtomicU64::new(0),
            polled: AtomicU64::new(0),
            on_overflow,
        })
    }

    /// How many completions it has ever had.
    pub fn produced(&self) -> u64 {
        self.produced.load(Ordering::Acquire)
    }

    /// Cheap enough to ask in a tight loop.
    pub fn is_empty(&self) -> bool {
        self.produced() == self.polled.load(Ordering::Acquire)
    }

    pub fn has_overflowed(&self) -> bool {
        self.entries.lock().overflowed
    }

    /// Takes the oldest completion, which gives its work queue the room of all requests up to it.
    pub fn poll(&self) -> Option<Completion> {
        let completion = self.entries.lock().unpolled.pop_front()?;
        self.polled.fetch_add(1, Ordering::Release);
        completion.finished.fetch_max(completion.place, Ordering::Release);
        Some(completion)
    }

    /// Has `notify` called once, for the next such completion. Those that it holds do not count.
    /// It is called as an [`Alarm`] is.
    pub fn arm(&self, awaited: Awaited, notify: impl FnOnce() + Send + 'static) {
        let watch = &mut self.entries.lock().watch;
        let awaited = watch.as_ref().map_or(awaited, |earlier| earlier.awaited.max(awaited));
        *watch = Some(Watch { awaited, notify: Box::new(notify) });
    }

    /// Fails with the number of completions that it holds, if those would not fit.
    pub fn resize(&self, capacity: usize) -> Result<(), usize> {
        let mut entries = self.entries.lock();
        if entries.unpolled.len() > capacity {
            return Err(entries.unpolled.len());
        }
        entries.capacity = capacity;
        Ok(())
    }

    pub(crate) fn push(&self, completion: Completion) {
        let mut entries = self.entries.lock();
        if entries.overflowed {
            return;
        }
        entries.overflowed = entries.unpolled.len() == entries.capacity;
        self.produced.fetch_add(1, Ordering::Release);
        if entries.overflowed {
            drop(entries);
            return (self.on_overflow)();
        }
        let is_solicited = completion.solicited || completion.failure.is_some();
        entries.unpolled.push_back(completion);
        let watch = entries.watch.take_if(|watch| is_solicited || watch.awaited == Awaited::Any);
        drop(entries);
        if let Some(watch) = watch {
            (watch.notify)();
        }
    }

    /// Drops the completions of a queue pair that has been reset or destroyed.
    pub(crate) fn forget(&self, pair: u32) {
        let unpolled = &mut self.entries.lock().unpolled;
        let before = unpolled.len();
        unpolled.retain(|completion| completion.pair != pair);
        self.polled.fetch_add((before - unpolled.len()) as u64, Ordering::Release);
    }
}
