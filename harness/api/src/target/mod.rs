//! What a library under test provides to the cases.
//!
//! A [`Target`] makes communicators. A [`Comm`] is memory and launching, which every library has.
//! The calls of one API are a trait beside it: GIN's are [`GinHost`], and NVSHMEM's [`ShmemHost`].

mod gin;
mod shmem;
pub mod stream_call;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use gin_kernels::abi::{Code, CommOptions, Launch, MAX_BLOCKS, Note, Outcome, Step};
use gin_kernels::{DeviceCode, Kernel};

pub use self::gin::{GinHost, Log, NewDevComm, Reduction, SEGMENT_BYTES, Segment, WindowFlags};
pub use self::shmem::{
    HEAP_BYTES, HEAP_PART_BYTES, HostSignalUpdate, HostTransfer, QUEUE_PAIRS, Session, ShmemCall,
    ShmemHost, TeamHandle, Transport,
};
pub use crate::finding::{AsyncError, Refusal};
use crate::job::Job;

/// A device address.
pub type Address = u64;
/// Names what a kernel takes as its first argument. An API hands these out.
pub type DevCommId = u64;
/// An `ncclWindow_t`, as kernels take it.
pub type WindowHandle = u64;
pub type GraphId = u64;

pub trait Target {
    /// Makes a communicator of all ranks. Collective.
    fn connect(&self, job: Arc<dyn Job>, options: &CommOptions) -> Result<Box<dyn Comm>>;

    /// Bytes of device memory in use.
    fn device_bytes(&self) -> Result<u64>;

    /// How long the device takes for a plain copy of `bytes` bytes from the host.
    fn time_copy(&self, bytes: u64) -> Result<Duration>;
}

/// A communicator: device memory that its ranks can share, and kernels that run on it.
pub trait Comm {
    /// Memory that the library can let other ranks reach. Every rank allocates in the same order.
    fn allocate(&mut self, bytes: u64) -> Result<Address>;
    fn free(&mut self, allocation: Address) -> Result<()>;
    fn read(&self, allocation: Address, offset: u64, into: &mut [u8]) -> Result<()>;
    fn write(&mut self, allocation: Address, offset: u64, from: &[u8]) -> Result<()>;

    /// Makes `code` ready for devComms of `backend`, which may take a compiler's time. A launch does
    /// so too, but keeps the other ranks' kernels waiting meanwhile.
    fn prepare(&mut self, backend: Backend, code: &[DeviceCode]) -> Result<()>;

    /// Runs a kernel to its end, and gives an outcome for each step.
    ///
    /// # Safety
    /// Every window, range, context, cell, peer, barrier and request that the program names must
    /// exist. For a case's own kernel, each block must have no steps or the kernel's arguments.
    unsafe fn launch(&mut self, launch: &KernelLaunch) -> Result<Vec<Outcome>>;

    /// The communicator's asynchronous error, if it has one.
    fn async_error(&self) -> Result<Option<AsyncError>>;

    /// Collective.
    fn close(self: Box<Self>) -> Result<()>;

    /// GIN's host API, if this library has it.
    fn gin(&mut self) -> Option<&mut dyn GinHost>;

    /// NVSHMEM's host API, if this library has it.
    fn shmem(&mut self) -> Option<&mut dyn ShmemHost> {
        None
    }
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

/// A kernel, and all that it is launched with.
#[derive(Clone)]
pub struct KernelLaunch {
    pub dev_comm: DevCommId,
    /// A case's own kernel, or else the interpreter.
    pub kernel: Option<&'static Kernel>,
    /// The script, or the arguments of a case's own kernel.
    pub program: Program,
}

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
        let remote = [Put, PutValue, Signal, Get, Barrier, Store, TimedLoop, Peer, Team];
        self.steps.iter().any(|step| remote.contains(&step.code))
    }
}

/// Page-aligned host memory for the kernel's notes, one for each of [`MAX_BLOCKS`].
pub type Notes = &'static [std::sync::atomic::AtomicU64; NOTES_BYTES / 8];
pub const NOTES_BYTES: usize = 4096;
const _: () = assert!(size_of::<Note>() * MAX_BLOCKS as usize <= NOTES_BYTES);

/// A peer too large for a step stays too large, and does not wrap around to one that exists.
pub(crate) fn peer_number(peer: usize) -> i32 {
    peer.try_into().unwrap_or(i32::MAX)
}
