//! All that `check` learns of a program: from its kernels, from its calls on the host, and from its NIC.
//!
//! Addresses are those of the event's own process.

use gin_nic::gate::{Notice, Order};
use serde::{Deserialize, Serialize};

/// A reading of the job's clock: a counter in memory that every process and the GPU share.
pub type Epoch = u64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// The id of the process.
    pub process: u32,
    /// Read before an access of a kernel, and advanced for any other event.
    pub epoch: Epoch,
    pub what: What,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum What {
    Access(Access),
    Issued(Issued),
    /// A kernel has stored to memory that is not watched, or a collective of NCCL's has moved data. So
    /// the process does more than wait.
    Busy,
    /// A run of a kernel, which [`Access::launch`] names, has begun on the GPU.
    KernelBegan {
        launch: u32,
    },
    KernelEnded {
        launch: u32,
    },

    /// The process's rank in messages.
    Rank(u32),
    Window(Box<Window>),
    WindowGone {
        handle: u64,
    },
    DevComm(Box<DevComm>),
    /// With the `table` of its first connection.
    DevCommGone {
        table: u64,
    },
    HostAccess(HostAccess),
    /// A thread has entered a call that cannot return without other ranks, such as `MPI_Barrier`.
    HostWaits {
        call: String,
    },
    HostGoesOn,
    /// The process has ended.
    Ended,

    Nic(Notice),
    /// What `check` has told the process's NIC to do.
    Ordered(Order),
    /// A second has passed. It belongs to no process.
    Second,

    /// The host is in a call of CUDA, or has lately made one. It is told several times a second.
    HostInCuda,
    /// The host has had a stream wait for the word at this address.
    StreamWaits {
        address: u64,
    },
    /// A thread has raised the word that it spins on, as `check` has asked.
    Raised,
}

/// An instruction. It has the same site in every process and every run of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Site {
    /// Names the function that holds it.
    pub function: u64,
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccessKind {
    /// A load that is known to be neither volatile nor atomic, or the reading side of a bulk copy.
    Load,
    /// A volatile, relaxed or acquiring load, or one of which that is not known.
    StrongLoad,
    Store,
    /// One that reads, changes and writes.
    Atomic,
}

/// What one thread, or adjacent lanes of a warp together, did to adjacent bytes.
///
/// A process's accesses are told in an order that keeps to its threads' synchronisation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub kind: AccessKind,
    pub address: u64,
    pub bytes: u32,
    pub site: Site,
    /// Differs between any two runs of kernels in a process.
    pub launch: u32,
    /// The first of the threads, numbered through the grid.
    pub thread: u32,
    /// How often the thread has made this same load since it was last told. A load is left untold
    /// only within one launch and one epoch.
    pub repeats: u32,
}

/// A thread has filled a slot of a queue. The library's proxy then hands the request to the NIC.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Issued {
    /// Any within the slot.
    pub address: u64,
    pub site: Site,
    pub launch: u32,
    pub thread: u32,
    /// The counter that its completion raises. The NIC is not told of that.
    pub counter: Option<u32>,
}

/// A copy or a fill that the host has asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostAccess {
    pub is_store: bool,
    pub address: u64,
    pub bytes: u64,
    /// Whether it has been carried out. If not, it waits on a stream, and its time is unknown.
    pub is_over: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// The `ncclWindow_t`.
    pub handle: u64,
    /// As the program gave them.
    pub address: u64,
    pub bytes: u64,
    /// Where the library has mapped it again, which is what `ncclGetLocalPointer` gives.
    pub alias: Option<u64>,
    pub is_strict: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DevComm {
    /// The program's context `i` is number `i / connections.len()` of connection `i % connections.len()`.
    pub connections: Vec<Connection>,
    /// The devComm's `ginContextCount`.
    pub contexts: u32,
    /// Those of each context, with the barriers' among them.
    pub signals: u32,
    pub counters: u32,
    /// The requirements' `ginSignalCount`.
    pub signals_asked: u32,
    /// The sum of that field over the `resourceRequirementsList`.
    pub signals_listed: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    /// The address of its array of `ncclGinProxyGpuCtx_t`, and the size of each.
    pub table: u64,
    pub stride: u32,
    pub contexts: Vec<Context>,
}

/// The fields of an `ncclGinProxyGpuCtx_t`. An array that it lacks is at 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Context {
    pub ranks: u32,
    /// For each peer, `queue_size` slots of `slot_bytes`. A kernel makes a request by filling one.
    pub queues: u64,
    pub queue_size: u32,
    pub slot_bytes: u32,
    /// `cis`: for each peer, how many requests are complete. A flush waits on it.
    pub consumed: u64,
    pub counters: u64,
    pub signals: u64,
    /// `signalOffsets`, which a reset writes in the releases that have them.
    pub signal_offsets: u64,
}
