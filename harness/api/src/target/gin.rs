//! GIN's host API.

use std::sync::Arc;

use anyhow::Result;
use gin_kernels::abi::{Granted, Outcome, PointerKind, Properties, Resources, Team, TeamShape};

use super::{Address, Backend, Comm, DevCommId, GraphId, WindowHandle};
use crate::job::Job;
use crate::target::stream_call::StreamCall;

/// The calls that a GIN program makes on the host: teams, windows, devComms, and the work that it
/// queues on streams. Those that NCCL makes collective are collective here too.
pub trait GinHost {
    fn properties(&self) -> Result<Properties>;
    fn team(&self, team: Team) -> TeamShape;

    /// As [`Comm::allocate`], for one range of addresses that is made of `segments`.
    fn allocate_segments(&mut self, segments: &[Segment]) -> Result<Address>;

    /// The library's answer as it stands, a null handle included.
    fn register(
        &mut self,
        address: Address,
        bytes: u64,
        flags: WindowFlags,
    ) -> Result<WindowHandle>;
    fn deregister(&mut self, window: WindowHandle) -> Result<()>;

    /// The host API's pointer into the window of a rank on this node, or 0 for another rank.
    /// `kind` is `Lsa` or `World`, and says how `peer` is counted.
    fn peer_pointer(
        &self,
        window: WindowHandle,
        offset: u64,
        kind: PointerKind,
        peer: usize,
    ) -> Result<Address>;

    fn create_dev_comm(&mut self, resources: &Resources) -> Result<NewDevComm>;
    fn destroy_dev_comm(&mut self, dev_comm: DevCommId) -> Result<()>;

    /// Creates a devComm inside a group, and overwrites its requirements before the group ends.
    fn create_dev_comm_in_group(&mut self, resources: &Resources) -> Result<NewDevComm>;

    /// Creates a devComm as a program that was built with release `version` would, and destroys it.
    /// Gives the version that it was stamped with, if it had a stamp.
    fn try_dev_comm_of(&mut self, version: u32, resources: &Resources) -> Result<Option<u32>>;

    /// A communicator of the ranks that give the same `colour`, placed as in `job`.
    fn split(&mut self, colour: i32, job: Arc<dyn Job>) -> Result<Box<dyn Comm>>;

    /// `ncclCommShrink` without the ranks of `excluded`, with `NCCL_SHRINK_ABORT` if it `aborts`. So
    /// that all ranks can go on in step, the excluded ones get a new communicator among themselves.
    /// `job` places this rank in the one that it gets.
    fn shrink(
        &mut self,
        excluded: &[usize],
        aborts: bool,
        job: Arc<dyn Job>,
    ) -> Result<Box<dyn Comm>>;

    /// `ncclCommGrow` to the ranks of `job`, who all call. Its first ranks are those of the
    /// communicator that grows. A rank that `is_new` joins them, and does not use its own.
    fn grow(&mut self, is_new: bool, job: Arc<dyn Job>) -> Result<Box<dyn Comm>>;

    /// `ncclCommRevoke`. The communicator can then only be split, shrunk or closed.
    fn revoke(&mut self) -> Result<()>;

    /// `ncclCommSuspend` of its memory, and then `ncclCommResume`.
    fn suspend_and_resume(&mut self) -> Result<()>;

    /// Reduces `count` floats per rank of every rank's `src` into `dst`.
    ///
    /// # Safety
    /// `src` must be the start of a window of `count` floats for each rank, `dst` of `count`.
    unsafe fn reduce_scatter(
        &mut self,
        src: Address,
        dst: Address,
        count: usize,
        op: Reduction,
    ) -> Result<()>;

    /// Whether it takes `ncclPutSignal` and its kin.
    fn has_host_puts(&self) -> Result<bool>;

    /// Queues `calls`, and does not wait for them.
    ///
    /// # Safety
    /// As for [`Comm::launch`] for each kernel, and a collective must stay inside its windows.
    /// All of that must last until [`GinHost::synchronize`].
    unsafe fn enqueue(&mut self, calls: &[StreamCall]) -> Result<()>;

    /// Waits for everything queued, and gives the outcomes of its kernels, one after another.
    fn synchronize(&mut self) -> Result<Vec<Outcome>>;

    /// Makes a graph of `calls`, which are all on stream 0.
    ///
    /// # Safety
    /// As for [`GinHost::enqueue`].
    unsafe fn capture(&mut self, calls: &[StreamCall]) -> Result<GraphId>;

    /// Queues a graph, whose kernels get the steps that they have in `calls`.
    ///
    /// # Safety
    /// As for [`GinHost::enqueue`], and `calls` may differ from the captured ones only in those steps.
    unsafe fn launch_graph(&mut self, graph: GraphId, calls: &[StreamCall]) -> Result<()>;

    fn destroy_graph(&mut self, graph: GraphId) -> Result<()>;

    /// Begins a capture of stream 0, or ends it and drops the graph. Ending a spoiled one fails.
    fn set_capturing(&mut self, on: bool) -> Result<()>;

    fn log(&self) -> Result<Log>;

    /// `ncclCommAbort`. Only [`GinHost::synchronize`] may follow.
    fn abort(&mut self) -> Result<()>;
}

/// The library's answer to a request for a devComm.
#[derive(Clone, Copy, Debug)]
pub struct NewDevComm {
    pub id: DevCommId,
    pub granted: Granted,
}

/// Where a physical segment of memory lies. It has [`SEGMENT_BYTES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Segment {
    Device,
    Host,
}

/// The least that a GPU's driver maps.
pub const SEGMENT_BYTES: u64 = 2 << 20;

/// The `NCCL_WIN_*` bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowFlags {
    Default = 0,
    Symmetric = 1,
    StrictOrdering = 2,
    GinOnly = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Average,
}

/// The log since the case began. Only a case that needs [`Feature::Log`](crate::Feature::Log) has one.
#[derive(Clone, Debug, Default)]
pub struct Log {
    /// Each backend that it names for a communicator or a devComm.
    pub backends: Vec<Backend>,
    /// How many collectives it says crossed between nodes on windows, and so over GIN.
    pub gin_collectives: usize,
}
