//! What a tracepoint says.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, FromRepr, IntoStaticStr, VariantNames};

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
    #[serde(default)]
    pub queue_pair: u32,
}

pub(crate) const WORDS: usize = 7;

impl TraceEvent {
    pub(crate) fn to_words(self) -> [u64; WORDS] {
        let small = self.kind as u64
            | (self.what as u64) << 8
            | u64::from(self.rail) << 16
            | u64::from(self.device) << 32;
        [
            self.time,
            small,
            u64::from(self.connection) | u64::from(self.peer) << 32,
            self.seq,
            self.bytes,
            self.request,
            self.queue_pair.into(),
        ]
    }

    /// `None` for words that were never written.
    pub(crate) fn from_words(
        [time, small, route, seq, bytes, request, queue_pair]: [u64; WORDS],
    ) -> Option<Self> {
        let (kind, what) =
            (Tracepoint::from_repr(small as u8)?, What::from_repr((small >> 8) as u8)?);
        let (rail, device, connection, peer) =
            ((small >> 16) as u16, (small >> 32) as u32, route as u32, (route >> 32) as u32);
        (time > 0).then_some(Self {
            time,
            kind,
            what,
            device,
            rail,
            connection,
            peer,
            seq,
            bytes,
            request,
            queue_pair: queue_pair as u32,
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
