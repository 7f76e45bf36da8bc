//! The calls that a host queues on a stream, as a target gets them.

use crate::target::{Address, KernelLaunch, WindowHandle};

/// How many streams a case can use.
pub const STREAMS: usize = 2;

#[derive(Clone)]
pub struct StreamCall {
    /// Below [`STREAMS`].
    pub stream: usize,
    pub operation: Operation,
}

#[derive(Clone)]
pub enum Operation {
    GroupStart,
    GroupEnd,
    /// `ncclPutSignal`.
    Put(HostPut),
    /// `ncclSignal`, and its flags.
    Signal(HostSignal, u32),
    /// `ncclWaitSignal`.
    Wait(Vec<HostWait>),
    Collective(Collective),
    Kernel(KernelLaunch),
}

/// One of the signals that the host-side calls keep for each peer. They are apart from a devComm's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostSignal {
    pub peer: i32,
    pub index: i32,
    pub context: i32,
}

#[derive(Clone, Copy, Debug)]
pub struct HostPut {
    pub src: Address,
    /// Of elements of `data_type`.
    pub count: u64,
    pub data_type: DataType,
    pub window: WindowHandle,
    pub offset: u64,
    pub signal: HostSignal,
    pub flags: u32,
}

/// An `ncclWaitSignalDesc_t`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct HostWait {
    /// How many signals, beyond those that earlier waits have taken.
    pub count: i32,
    pub peer: i32,
    pub index: i32,
    pub context: i32,
}

/// An `ncclDataType_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataType(pub i32);

/// A collective on floats. `count` is what each rank gives to one other, or for an all-reduce all.
#[derive(Clone, Copy, Debug)]
pub struct Collective {
    pub kind: CollectiveKind,
    pub src: Address,
    pub dst: Address,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CollectiveKind {
    AllGather,
    AllToAll,
    /// A sum.
    AllReduce,
}

impl StreamCall {
    pub fn kernel(&self) -> Option<&KernelLaunch> {
        if let Operation::Kernel(launch) = &self.operation { Some(launch) } else { None }
    }

    /// Whether it may reach another rank.
    pub fn communicates(&self) -> bool {
        self.kernel().is_none_or(|launch| launch.program.communicates())
    }
}

impl HostSignal {
    /// The one that every communicator has for `peer`.
    pub fn of(peer: usize) -> Self {
        Self { peer: crate::target::peer_number(peer), index: 0, context: 0 }
    }

    /// A wait for `count` more of this signal, which then names the sender.
    pub fn times(self, count: i32) -> HostWait {
        HostWait { count, peer: self.peer, index: self.index, context: self.context }
    }
}

impl HostWait {
    pub fn signal(&self) -> HostSignal {
        HostSignal { peer: self.peer, index: self.index, context: self.context }
    }
}

impl DataType {
    pub const INT8: Self = Self(0);
    pub const FLOAT32: Self = Self(7);
    /// By number: integers of 8, 32 and 64 bits with and without a sign, floats of 16, 32 and 64
    /// bits, bfloat16, and the two floats of 8 bits.
    const SIZES: [u64; 12] = [1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1];

    /// Each type, with its size.
    pub fn all() -> impl Iterator<Item = (Self, u64)> {
        (0..).map(Self).zip(Self::SIZES)
    }

    /// `None` if there is no such type.
    pub fn bytes(self) -> Option<u64> {
        Self::SIZES.get(usize::try_from(self.0).ok()?).copied()
    }
}
