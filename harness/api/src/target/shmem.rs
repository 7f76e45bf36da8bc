//! NVSHMEM's host API.

use anyhow::Result;
use gin_kernels::abi::{Outcome, ShmemTeamShape, SignalOp};

use super::{Address, Backend, DevCommId, GraphId, KernelLaunch};

/// How much of the symmetric heap a case can have.
pub const HEAP_BYTES: u64 = 16 << 20;
/// If a library makes its heap of parts, their edges lie at multiples of this.
pub const HEAP_PART_BYTES: u64 = 2 << 20;
/// How many queue pairs a case can have, beside the default one.
pub const QUEUE_PAIRS: usize = 4;

/// An `nvshmem_team_t`. It is -1 on a PE that is not in the team.
pub type TeamHandle = i32;

/// The calls that an NVSHMEM program makes on the host. A rank is a PE.
///
/// A case works within a **session**, which lends it a piece of the symmetric heap. That is allocated
/// whole, since each `nvshmem_malloc` costs a barrier. [`Comm`](super::Comm) reads and writes it, and
/// takes any address in it for an allocation's. All but `transport` are collective.
pub trait ShmemHost {
    /// How kernels reach other PEs.
    fn transport(&self) -> Transport;

    fn begin_session(&mut self) -> Result<Session>;

    /// Releases the session's teams and graphs.
    fn end_session(&mut self) -> Result<()>;

    /// `nvshmem_team_split_strided` of the world.
    fn split_team(&mut self, shape: ShmemTeamShape) -> Result<TeamHandle>;

    /// Their handles. They last as long as the library.
    fn queue_pairs(&mut self) -> Result<[i32; QUEUE_PAIRS]>;

    /// Makes `count` more, which nothing will use. A library that has them ready does nothing.
    fn add_queue_pairs(&mut self, _count: usize) -> Result<()> {
        Ok(())
    }

    /// Queues `calls` on one stream, and waits for it. Gives the outcomes of the kernels, one after
    /// another.
    ///
    /// # Safety
    /// As for [`Comm::launch`](super::Comm::launch) for each kernel, and the other calls must stay
    /// inside the session's heap.
    unsafe fn run_on_stream(&mut self, calls: &[ShmemCall]) -> Result<Vec<Outcome>>;

    /// Makes a graph of `calls`, and runs none of them.
    ///
    /// # Safety
    /// As for [`ShmemHost::run_on_stream`].
    unsafe fn capture_graph(&mut self, calls: &[ShmemCall]) -> Result<GraphId>;

    /// As [`ShmemHost::run_on_stream`], by launching `graph`. Its kernels get the steps that they have
    /// in `calls`.
    ///
    /// # Safety
    /// As for that, and `calls` may differ from the captured ones only in those steps.
    unsafe fn run_graph(&mut self, graph: GraphId, calls: &[ShmemCall]) -> Result<Vec<Outcome>>;
}

/// What the library has really taken.
#[derive(Clone, Copy, Debug)]
pub struct Transport {
    pub backend: Backend,
    /// How many PEs reach each other's memory without it, this one included.
    pub local_pes: usize,
    /// How many scalar puts fit in the queue that kernels post to.
    pub queue_depth: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Session {
    /// What its kernels are launched with.
    pub id: DevCommId,
    /// The start of its [`HEAP_BYTES`], which is also the start of a part.
    pub heap: Address,
}

/// What a host can queue on a stream.
#[derive(Clone)]
pub enum ShmemCall {
    /// `nvshmemx_putmem_on_stream`, or with a signal `nvshmemx_putmem_signal_on_stream`.
    Put(HostTransfer, Option<HostSignalUpdate>),
    /// `nvshmemx_getmem_on_stream`.
    Get(HostTransfer),
    /// `nvshmemx_signal_op_on_stream`.
    Signal {
        update: HostSignalUpdate,
        pe: i32,
    },
    /// `nvshmemx_signal_wait_until_on_stream`.
    Wait {
        signal: Address,
        at_least: u64,
    },
    /// `nvshmemx_quiet_on_stream`.
    Quiet,
    /// `nvshmemx_barrier_all_on_stream`.
    Barrier,
    Kernel(KernelLaunch),
}

#[derive(Clone, Copy, Debug)]
pub struct HostTransfer {
    pub dst: Address,
    pub src: Address,
    pub bytes: u64,
    pub pe: i32,
    /// Whether it is the call's form that does not block.
    pub nbi: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct HostSignalUpdate {
    pub signal: Address,
    pub value: u64,
    pub op: SignalOp,
}

impl ShmemCall {
    pub fn kernel(&self) -> Option<&KernelLaunch> {
        if let Self::Kernel(launch) = self { Some(launch) } else { None }
    }
}
