//! The NIC's findings: what it has refused, in which part, and why.
//!
//! They stay data until someone prints them. All their words are in this file's `Display`.

use std::fmt;
use std::net::{Ipv6Addr, SocketAddr};

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::core::wire::NakCause;
use crate::core::{Access, Key};
use crate::trace::What;

/// Something that no NIC could carry out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Violation {
    pub refused: Refused,
    /// `None` unless one of the request's local buffers is at fault.
    pub part: Option<RequestPart>,
    pub reason: Reason,
}

/// What was refused. A `peer` is a rank, and a `queue_pair` is this end's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refused {
    /// A request of this adapter's on the relaxed transport.
    RelaxedRequest { peer: usize },
    /// A request of this adapter's on the reliable transport.
    ReliableRequest { what: What, peer: u32, queue_pair: u32 },
    /// A peer's request. Only the reliable transport names a queue pair.
    PeersRequest { what: What, peer: u32, queue_pair: Option<u32> },
    /// A message that is longer than the port allows.
    LongMessage { bytes: u64, queue_pair: u32 },
    /// An atomic whose result is not given one place of 8 bytes.
    AtomicResult { bytes: u64, queue_pair: u32 },
    /// An entry of an mlx5 send queue.
    SendEntry { index: u16, queue_pair: u32 },
    /// A call of the verbs or of DevX.
    Call { function: String },
    /// Connecting a queue pair to a port.
    Connection { queue_pair: u32, lid: u16 },
    /// The same on RoCE, where a port has no LID.
    RoceConnection { queue_pair: u32, gid: Ipv6Addr },
    /// How a program names another port, for a queue pair or an address handle.
    Path,
    /// A store to a doorbell register.
    Doorbell { queue_pair: u32 },
    /// A completion for which its queue has no room.
    Completion,
    /// An access to the memory of an mlx5 completion queue.
    CompletionMemory,
    /// Data that is registered, but could not be copied out of its memory.
    UnreadableTransfer,
    /// The requests that wrote in a turn whose writes could not be settled.
    UnsettledWrites,
    /// Another adapter's attempt to connect.
    Caller,
    /// A frame that breaks the protocol.
    Frame,
}

/// One of the buffers at this end that a request names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
pub enum RequestPart {
    #[strum(to_string = "its source")]
    Source,
    #[strum(to_string = "its destination")]
    Destination,
    #[strum(to_string = "the place for its result")]
    Result,
    /// The receive that a peer's message has taken.
    #[strum(to_string = "its receive")]
    Receive,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    UnknownKey {
        key: Key,
    },
    /// `offset` counts from the region's start: backwards if `is_before_start`.
    OutOfBounds {
        bytes: u64,
        offset: u64,
        is_before_start: bool,
        region_bytes: u64,
    },
    OtherDomain {
        key: Key,
    },
    KeyForbids {
        key: Key,
        access: Access,
    },
    QueuePairForbids {
        access: Access,
    },
    /// The queue pair was given no responder resources, which reads and atomics need.
    NoResponderResources,
    MaskedAtomic,
    /// The message is longer than the smaller of the two.
    MtusDiffer {
        requester: u16,
        responder: u16,
    },
    /// Its packets are longer than the port's MTU, as its path MTU allows.
    PacketTooLong {
        path_mtu: u16,
        port_mtu: u16,
    },
    /// The port needs a global routing header.
    NoRoutingHeader,
    /// Its doorbell record announces it, and its doorbell has not been rung.
    NeverRung,
    /// An initiator does not know its target's key.
    WrongTargetKey {
        key: u64,
    },
    Misaligned {
        address: u64,
        alignment: u64,
    },
    /// A frame's data ends after its message does.
    PartPastEnd,
    ReceiveTooSmall {
        bytes: u64,
        room: u64,
    },
    /// The peer has kept dropping it, the last time for this cause.
    RetriesSpent(NakCause),
    /// What was refused has a length that is not allowed.
    Length,
    /// A call to a peer has failed, with this error of the system's.
    Unreachable {
        call: Unreachable,
        error: String,
    },
    /// A driver's or the system's error, or a rule that only one front end has.
    Other(String),
}

/// The context of the `io::Error` with which a call to a peer failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unreachable {
    pub address: SocketAddr,
    /// The peer's host refused or closed the connection, so packets got there and back.
    pub was_answered: bool,
}

impl Unreachable {
    pub fn error(address: SocketAddr, error: std::io::Error) -> anyhow::Error {
        use std::io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset};
        let was_answered = matches!(error.kind(), ConnectionRefused | ConnectionReset | BrokenPipe);
        anyhow::Error::new(error).context(Self { address, was_answered })
    }
}

impl std::fmt::Display for Unreachable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the soft NIC cannot reach {}", self.address)
    }
}

/// What is wrong with a request, as code that does not know which request it is can tell.
pub(crate) struct Flaw {
    pub part: Option<RequestPart>,
    pub reason: Reason,
}

impl Reason {
    pub(crate) fn in_part(self, part: RequestPart) -> Flaw {
        Flaw { part: Some(part), reason: self }
    }
}

impl From<anyhow::Error> for Reason {
    fn from(error: anyhow::Error) -> Self {
        match error.downcast_ref() {
            Some(&call) => Self::Unreachable { call, error: error.root_cause().to_string() },
            None => Self::Other(format!("{error:#}")),
        }
    }
}

impl<T: Into<Reason>> From<T> for Flaw {
    fn from(reason: T) -> Self {
        Self { part: None, reason: reason.into() }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { refused, part, reason } = self;
        f.write_str("the soft NIC refused ")?;
        match (refused, part, reason) {
            // Their reasons name them.
            (Refused::Frame | Refused::CompletionMemory, ..) => write!(f, "{reason}"),
            (_, _, Reason::Length) => write!(f, "{refused}"),
            (_, Some(part), _) => write!(f, "{refused}: {part}: {reason}"),
            (_, None, _) => write!(f, "{refused}: {reason}"),
        }
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RelaxedRequest { peer } => write!(f, "a request to rank {peer}"),
            Self::ReliableRequest { what, peer, queue_pair } => {
                write!(f, "the {what} to rank {peer} on queue pair {queue_pair:#x}")
            }
            Self::PeersRequest { what, peer, queue_pair } => {
                let article = if *what == What::Atomic { "an" } else { "a" };
                write!(f, "{article} {what} from rank {peer}")?;
                queue_pair.map_or(Ok(()), |number| write!(f, " on queue pair {number:#x}"))
            }
            Self::LongMessage { bytes, queue_pair } => {
                write!(f, "a message of {bytes} bytes on queue pair {queue_pair:#x}")
            }
            Self::AtomicResult { bytes, queue_pair } => {
                write!(f, "an atomic with a result of {bytes} bytes on queue pair {queue_pair:#x}")
            }
            Self::SendEntry { index, queue_pair } => {
                write!(f, "entry {index} of queue pair {queue_pair:#x}")
            }
            Self::Call { function } => f.write_str(function),
            Self::Connection { queue_pair, lid } => {
                write!(f, "to connect queue pair {queue_pair:#x} to LID {lid}")
            }
            Self::RoceConnection { queue_pair, gid } => {
                write!(f, "to connect queue pair {queue_pair:#x} to GID {gid}")
            }
            Self::Doorbell { queue_pair } => write!(f, "a doorbell for queue pair {queue_pair:#x}"),
            Self::Path => f.write_str("a path to a port"),
            Self::Completion => f.write_str("a completion"),
            Self::CompletionMemory => f.write_str("a completion queue's memory"),
            Self::UnreadableTransfer => f.write_str("a transfer whose source could not be read"),
            Self::UnsettledWrites => f.write_str("requests whose data may not have reached memory"),
            Self::Caller => f.write_str("a caller"),
            Self::Frame => f.write_str("a frame"),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownKey { key } => write!(f, "key {key:#x} is not registered"),
            Self::OutOfBounds { bytes, offset, is_before_start, region_bytes } => {
                let sign = if *is_before_start { "-" } else { "" };
                write!(
                    f,
                    "{bytes} bytes at offset {sign}{offset:#x} are out of bounds in a region of \
                     {region_bytes} bytes"
                )
            }
            Self::OtherDomain { key } => {
                write!(f, "key {key:#x} belongs to another protection domain")
            }
            Self::KeyForbids { key, access } => {
                write!(f, "key {key:#x} does not allow {}", access.in_words())
            }
            Self::QueuePairForbids { access } => {
                write!(f, "the queue pair does not allow {}", access.in_words())
            }
            Self::NoResponderResources => {
                f.write_str("the queue pair has no responder resources for reads and atomics")
            }
            Self::MaskedAtomic => {
                f.write_str("the queue pair's atomic mode does not allow masked atomics")
            }
            Self::MtusDiffer { requester, responder } => {
                write!(f, "the path MTU is {requester} at its sender, and {responder} here")
            }
            Self::PacketTooLong { path_mtu, port_mtu } => write!(
                f,
                "its packets are lost, because the path MTU is {path_mtu} and the port's is {port_mtu}"
            ),
            Self::NoRoutingHeader => {
                f.write_str("it has no global routing header, and the port needs one")
            }
            Self::NeverRung => {
                f.write_str("the doorbell record announces it, and the doorbell was never rung")
            }
            Self::WrongTargetKey { key } => write!(f, "the target's key is not {key:#x}"),
            Self::Misaligned { address, alignment } => {
                write!(f, "address {address:#x} is not aligned to {alignment} bytes")
            }
            Self::PartPastEnd => f.write_str("a part past its end"),
            Self::ReceiveTooSmall { bytes, room } => {
                write!(f, "its {bytes} bytes do not fit a receive of {room}")
            }
            Self::RetriesSpent(cause) => write!(f, "{cause}, and the retries are spent"),
            Self::Length => f.write_str("its length is wrong"),
            Self::Unreachable { call, error } => write!(f, "{call}: {error}"),
            Self::Other(why) => f.write_str(why),
        }
    }
}
