//! The mistakes that `check` finds, as data.

use gin_preload::check::event::Site;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub mistake: Mistake,
    /// What the mistake was made on, the first time. A deadlock has none.
    pub object: Option<Object>,
    /// The side at fault and then the other, if there is one. A deadlock has each wait.
    pub sides: Vec<Side>,
    /// How often these sites made this mistake, on any rank.
    pub times: u64,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    ReadTooEarly,
    SourceReused,
    Overwritten,
    OutOfBounds,
    Misuse,
    Deadlock,
}

/// Each says which [`Side`]s its finding has, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "mistake", rename_all = "snake_case")]
pub enum Mistake {
    /// The reader, and the put that nothing had announced to it.
    ReadBeforeArrival {
        after: Assurance,
    },
    /// The reader, and the get that had not been flushed.
    ReadBeforeGetLanded,
    /// The get, and its peer's store to the bytes that it fetches, which nothing had announced.
    GetBeforeStore,
    /// The writer, and the put or get that may still have been reading.
    SourceReused,
    /// The put or get, and the reader that may not have finished.
    OverwritesRead,
    /// The put or get, and the other writer.
    UnorderedWrites,
    /// The request.
    PastWindow {
        window_bytes: u64,
    },
    /// The request, the wait or the reset. `asked` is how many the program may use.
    SignalNotAsked {
        asked: u32,
    },
    CounterNotAsked {
        asked: u32,
    },
    ContextNotAsked {
        asked: u32,
    },
    /// The signal.
    SignalWithoutStrictOrdering,
    /// The reset, and the request that updates the signal or the counter.
    ResetRaces,
    /// The later signal, and the earlier.
    IncAndAddMixed,
    Deadlock,
}

impl Mistake {
    pub fn kind(self) -> Kind {
        match self {
            Self::ReadBeforeArrival { .. } | Self::ReadBeforeGetLanded | Self::GetBeforeStore => {
                Kind::ReadTooEarly
            }
            Self::SourceReused => Kind::SourceReused,
            Self::OverwritesRead | Self::UnorderedWrites => Kind::Overwritten,
            Self::PastWindow { .. }
            | Self::SignalNotAsked { .. }
            | Self::CounterNotAsked { .. }
            | Self::ContextNotAsked { .. } => Kind::OutOfBounds,
            Self::SignalWithoutStrictOrdering | Self::ResetRaces | Self::IncAndAddMixed => {
                Kind::Misuse
            }
            Self::Deadlock => Kind::Deadlock,
        }
    }
}

/// What a reader had seen of the put's sender since the put, and may have relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Assurance {
    Nothing,
    WeakSignal,
    SignalOnOtherContext,
    BarrierWithoutFence,
    /// A word that another put wrote.
    OtherPut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "object", rename_all = "snake_case")]
pub enum Object {
    /// A rank's windows are numbered from 0, in the order in which it registered them.
    Window {
        rank: u32,
        window: u32,
        offset: u64,
        bytes: u64,
    },
    Signal {
        rank: u32,
        context: u32,
        signal: u32,
    },
    Counter {
        rank: u32,
        context: u32,
        counter: u32,
    },
    Context {
        rank: u32,
        context: u32,
    },
    /// The requests to one peer on one context, which a flush waits for.
    Queue {
        rank: u32,
        context: u32,
        peer: u32,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Side {
    pub rank: u32,
    /// `None` for what the host did.
    pub site: Option<Site>,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    Load,
    Store,
    Reset,
    Put {
        peer: u32,
        context: u32,
    },
    Get {
        peer: u32,
        context: u32,
    },
    Signal {
        peer: u32,
        context: u32,
    },
    /// `value` is that of a signal or a counter since its last reset. `is_barrier` says that the
    /// signal is one of a barrier's.
    Wait {
        on: Object,
        value: Option<u64>,
        arrivals: Vec<Arrivals>,
        awaited: Option<Awaited>,
        is_barrier: bool,
    },
    /// The host is in a call that needs the other ranks.
    HostWait {
        call: String,
    },
    /// The rank's process has ended.
    Ended,
}

/// The value at which a wait would end lies in this range, whose upper end may not be known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Awaited {
    pub least: u64,
    pub most: Option<u64>,
}

/// How many signals have come from one rank since the last reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrivals {
    pub from: u32,
    pub count: u64,
}

/// What one run of the program has shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    /// How many puts, gets and signals the program's kernels made.
    pub requests: u64,
    /// How many of those came from code whose accesses were not seen, and so were not checked.
    pub unchecked_requests: u64,
    pub accesses: u64,
}
