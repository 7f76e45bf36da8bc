//! What a tracepoint says.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, FromRepr, IntoStaticStr, VariantNames};
use zerocopy::{FromBytes, IntoBytes, transmute};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    FromRepr,
    VariantNames,
)]
#[strum(serialize_all = "snake_case")]
#[repr(u8)]
pub enum Tracepoint {
    /// A request was accepted.
    #[default]
    Send,
    ControlSent,
    ControlReceived,
    SegmentStarted,
    SegmentCompleted,
    SegmentReceived,
    /// The last segment of a put has come.
    Receive,
    EagerReceive,
    Completion,
    /// Everything up to a request is complete, which is what a kernel's flush waits for.
    Flush,
    /// A request has to wait: for credits, for its turn, or for earlier data.
    PendingInsert,
    PendingRemove,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    FromRepr,
    IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
#[repr(u8)]
pub enum What {
    #[default]
    Put,
    PutWithSignal,
    Signal,
    Get,
    Ack,
    Credit,
    /// A request in a proxy's ring. Its `seq` is where it ends there, its `connection` the context.
    Descriptor,
    Atomic,
    /// InfiniBand's send, which takes one of the peer's receives.
    Message,
    /// A request that holds up its queue until another queue has got far enough.
    Wait,
    /// A request that moves nothing.
    Nothing,
}

/// Fields that do not apply are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceEvent {
    pub time: u64,
    pub kind: Tracepoint,
    pub what: What,
    /// Which of the process's adapters.
    pub device: u32,
    pub rail: u16,
    /// The same at both ends, so with `seq` it names a request in the whole job.
    pub connection: u32,
    pub peer: u32,
    pub seq: u64,
    pub bytes: u64,
    /// A number that is unique in the process.
    pub request: u64,
    /// This end's reliable queue pair.
    pub queue_pair: u32,
}

/// A [`TraceEvent`] as a recorder holds it. Any bits will do, because it may be read torn.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Stored {
    time: u64,
    seq: u64,
    bytes: u64,
    request: u64,
    device: u32,
    connection: u32,
    peer: u32,
    queue_pair: u32,
    rail: u16,
    kind: u8,
    what: u8,
    padding: u32,
}

/// A recorder stores an event as this many atomic words.
pub(crate) const WORDS: usize = size_of::<Stored>() / size_of::<u64>();

impl TraceEvent {
    pub(crate) fn to_words(self) -> [u64; WORDS] {
        let stored = Stored {
            time: self.time,
            seq: self.seq,
            bytes: self.bytes,
            request: self.request,
            device: self.device,
            connection: self.connection,
            peer: self.peer,
            queue_pair: self.queue_pair,
            rail: self.rail,
            kind: self.kind as u8,
            what: self.what as u8,
            padding: 0,
        };
        transmute!(stored)
    }

    /// `None` for words that were never written.
    pub(crate) fn from_words(words: [u64; WORDS]) -> Option<Self> {
        let stored: Stored = transmute!(words);
        (stored.time > 0).then_some(Self {
            time: stored.time,
            kind: Tracepoint::from_repr(stored.kind)?,
            what: What::from_repr(stored.what)?,
            device: stored.device,
            rail: stored.rail,
            connection: stored.connection,
            peer: stored.peer,
            seq: stored.seq,
            bytes: stored.bytes,
            request: stored.request,
            queue_pair: stored.queue_pair,
        })
    }
}

impl fmt::Display for TraceEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, what, peer, seq, bytes, queue_pair, .. } = self;
        write!(f, "{kind} {what} #{seq}, peer {peer}, {bytes} bytes")?;
        if *queue_pair == 0 { Ok(()) } else { write!(f, ", queue pair {queue_pair:#x}") }
    }
}
