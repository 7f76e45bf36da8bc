//! What a GIN implementation provides to the cases.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use gin_kernels::abi::{
    Code, CommOptions, Granted, Launch, MAX_BLOCKS, Note, Outcome, PointerKind, Properties,
    Resources, Step, Team, TeamShape,
};
use gin_kernels::{DeviceCode, Kernel};

use crate::stream_call::StreamCall;
use crate::{Job, Log};

/// A device address.
pub type Address = u64;
/// An `ncclWindow_t`, as kernels take it.
pub type WindowHandle = u64;
pub type DevCommId = u64;
pub type GraphId = u64;

/// The answer of a target that was written before `what` was asked of any.
fn lacks<T>(what: &str) -> Result<T> {
    bail!("this target has no {what}")
}

pub trait Target {
    /// Makes a communicator of all ranks. Collective.
    fn connect(&self, job: Arc<dyn Job>) -> Result<Box<dyn Comm>>;

    /// The same, with an `ncclConfig_t`.
    fn connect_with(&self, job: Arc<dyn Job>, options: &CommOptions) -> Result<Box<dyn Comm>> {
        if *options == CommOptions::default() { self.connect(job) } else { lacks("options") }
    }

    /// Bytes of device memory in use.
    fn device_bytes(&self) -> Result<u64>;

    /// How long the device takes for a plain copy of `bytes` bytes from the host.
    fn time_copy(&self, bytes: u64) -> Result<Duration>;
}

/// A communicator. Calls that the host API makes collective are collective here too.
pub trait Comm {
    fn properties(&self) -> Result<Properties>;
    fn team(&self, team: Team) -> TeamShape;

    /// Memory that windows can be registered in.
    fn allocate(&mut self, bytes: u64) -> Result<Address>;
    fn free(&mut self, allocation: Address) -> Result<()>;
    fn read(&self, allocation: Address, offset: u64, into: &mut [u8]) -> Result<()>;
    fn write(&mut self, allocation: Address, offset: u64, from: &[u8]) -> Result<()>;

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

    fn create_dev_comm(&mut self, resources: &Resources) -> Result<(DevCommId, Granted)>;
    fn destroy_dev_comm(&mut self, dev_comm: DevCommId) -> Result<()>;

    /// Creates a devComm inside a group, and overwrites its requirements before the group ends.
    fn create_dev_comm_in_group(&mut self, _: &Resources) -> Result<(DevCommId, Granted)> {
        lacks("groups")
    }

    /// Creates a devComm as a program that was built with release `version` would, and destroys it.
    /// Gives the version that it was stamped with, if it had a stamp.
    fn try_dev_comm_of(&mut self, _version: u32, _: &Resources) -> Result<Option<u32>> {
        lacks("versioned requirements")
    }

    /// A communicator of the ranks that give the same `colour`, placed as in `job`.
    fn split(&mut self, _colour: i32, _job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        lacks("split")
    }

    /// Runs the interpreter to its end.
    ///
    /// # Safety
    /// Every window, range, context, cell, peer, barrier and request that `program` names must
    /// exist.
    unsafe fn launch(&mut self, dev_comm: DevCommId, program: &Program) -> Result<Vec<Outcome>>;

    /// Makes `code` ready for devComms of `backend`, which may take a compiler's time. A launch does
    /// so too, but keeps the other ranks' kernels waiting meanwhile.
    fn prepare(&mut self, _backend: Backend, _code: &[DeviceCode]) -> Result<()> {
        Ok(())
    }

    /// Runs a case's own kernel to its end. The steps of `program` are its arguments.
    ///
    /// # Safety
    /// As for [`Comm::launch`], and each block must have no steps or the kernel's arguments.
    unsafe fn launch_kernel(
        &mut self,
        _dev_comm: DevCommId,
        kernel: &'static Kernel,
        _program: &Program,
    ) -> Result<Vec<Outcome>> {
        bail!(
            "this target runs only scripts, and the case has a kernel of its own, {}",
            kernel.name
        )
    }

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
    fn has_host_puts(&self) -> Result<bool> {
        Ok(false)
    }

    /// Queues `calls`, and does not wait for them.
    ///
    /// # Safety
    /// As for [`Comm::launch_kernel`] for each kernel, and a collective must stay inside its windows.
    /// All of that must last until [`Comm::synchronize`].
    unsafe fn enqueue(&mut self, _calls: &[StreamCall]) -> Result<()> {
        lacks("streams")
    }

    /// Waits for everything queued, and gives the outcomes of its kernels, one after another.
    fn synchronize(&mut self) -> Result<Vec<Outcome>> {
        lacks("streams")
    }

    /// Makes a graph of `calls`, which are all on stream 0.
    ///
    /// # Safety
    /// As for [`Comm::enqueue`].
    unsafe fn capture(&mut self, _calls: &[StreamCall]) -> Result<GraphId> {
        lacks("graphs")
    }

    /// Queues a graph, whose kernels get the steps that they have in `calls`.
    ///
    /// # Safety
    /// As for [`Comm::enqueue`], and `calls` may differ from the captured ones only in those steps.
    unsafe fn launch_graph(&mut self, _: GraphId, _calls: &[StreamCall]) -> Result<()> {
        lacks("graphs")
    }

    fn destroy_graph(&mut self, _: GraphId) -> Result<()> {
        lacks("graphs")
    }

    /// Begins a capture of stream 0, or ends it and drops the graph. Ending a spoiled one fails.
    fn set_capturing(&mut self, _: bool) -> Result<()> {
        lacks("graphs")
    }

    fn log(&self) -> Result<Log> {
        lacks("log")
    }

    /// `ncclCommAbort`. Only [`Comm::synchronize`] may follow.
    fn abort(&mut self) -> Result<()> {
        lacks("abort")
    }

    /// The communicator's asynchronous error, if it has one.
    fn async_error(&self) -> Result<Option<String>>;

    fn close(self: Box<Self>) -> Result<()>;
}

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

/// A GIN backend, by NCCL's `ncclGinType_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backend(pub i32);

impl Backend {
    pub const NONE: Self = Self(0);
    pub const PROXY: Self = Self(2);
    pub const GDAKI: Self = Self(3);
    pub const EFA_GDA: Self = Self(5);
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => f.write_str("none"),
            2 => f.write_str("proxy"),
            3 => f.write_str("gdaki"),
            4 => f.write_str("gpi"),
            5 => f.write_str("efa"),
            other => write!(f, "type {other}"),
        }
    }
}

/// An error that the library returned.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub call: &'static str,
    /// An `ncclResult_t`.
    pub code: i32,
    pub reason: String,
}

impl Refusal {
    pub const INTERNAL_ERROR: i32 = 3;
    pub const INVALID_ARGUMENT: i32 = 4;
    pub const INVALID_USAGE: i32 = 5;

    /// Whether the library blames the caller, not itself or the system.
    pub fn blames_caller(&self) -> bool {
        matches!(self.code, Self::INVALID_ARGUMENT | Self::INVALID_USAGE)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} returned {}: {}", self.call, self.code, self.reason)
    }
}

impl std::error::Error for Refusal {}

/// The steps of one launch.
#[derive(Clone)]
pub struct Program {
    pub steps: Vec<Step>,
    /// Where each block's steps end.
    pub block_ends: Vec<u32>,
    pub threads: u32,
}

impl Program {
    /// The kernel's argument, given where its arrays are on the device.
    pub fn launch(
        &self,
        steps: Address,
        outcomes: Address,
        notes: Address,
        finished: Address,
    ) -> Launch {
        let mut starts = [0; MAX_BLOCKS as usize + 1];
        starts[1..=self.block_ends.len()].copy_from_slice(&self.block_ends);
        Launch {
            steps: steps as *const Step,
            outcomes: outcomes as *mut Outcome,
            notes: notes as *mut Note,
            finishedBlocks: finished as *mut u64,
            blocks: self.block_ends.len() as u32,
            starts,
        }
    }

    /// Whether any step reaches another rank.
    pub fn communicates(&self) -> bool {
        use Code::*;
        let remote =
            [Put, PutValue, Signal, Get, Barrier, Store, Atomic, GetScalar, Exit, TimedLoop, Peer];
        self.steps.iter().any(|step| remote.contains(&step.code))
    }
}

/// Page-aligned host memory for the kernel's notes, one for each of [`MAX_BLOCKS`].
pub type Notes = &'static [std::sync::atomic::AtomicU64; NOTES_BYTES / 8];
pub const NOTES_BYTES: usize = 4096;
const _: () = assert!(size_of::<Note>() * MAX_BLOCKS as usize <= NOTES_BYTES);
