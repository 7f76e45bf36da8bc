//! Writing a case of NVSHMEM's API.
//!
//! Such a case takes windows from the symmetric heap with [`Test::symmetric`], and runs its own
//! kernels with [`Test::run_kernel`]. They get the same guard bands, checks and hang notes as GIN's.
//! [`OnStream`] puts kernels among the host's calls. A rank is a PE, and the first of these calls
//! begins a [session](crate::target::ShmemHost), so all of them are collective.

mod arguments;
mod stream;

use anyhow::{Context, Result, ensure};
pub use gin_kernels::abi::{Comparison, Order, Piece, Quorum, ShmemTeamShape, SignalOp};
use gin_kernels::abi::{Granted, Resources};

pub use self::arguments::{Flags, Pieces, ShmemTeam};
pub use self::stream::OnStream;
use crate::kernel::KernelCall;
use crate::memory::GUARD_BYTES;
use crate::model::session::OpenSession;
use crate::model::transcript::Action;
pub use crate::target::{HEAP_PART_BYTES, QUEUE_PAIRS};
use crate::target::{Session, ShmemHost};
use crate::{Allocation, Api, Data, DevComm, Script, Span, Test, Window};

/// `NVSHMEMX_QP_DEFAULT`.
pub const DEFAULT_QUEUE_PAIR: i32 = 1;

impl Test<'_> {
    /// NVSHMEM's host API on the communicator, for its queries.
    pub fn shmem_host(&mut self) -> Result<&mut dyn ShmemHost> {
        self.comm()?.shmem().context("this target does not have NVSHMEM's API")
    }

    fn session(&mut self) -> Result<&mut OpenSession> {
        let open = match self.shmem.take() {
            Some(open) => open,
            None => self.begin_session()?,
        };
        Ok(self.shmem.insert(open))
    }

    fn begin_session(&mut self) -> Result<OpenSession> {
        self.doing("setting up the symmetric heap");
        let host = self.shmem_host()?;
        let (Session { id, heap }, backend) = (host.begin_session()?, host.transport().backend.0);
        let granted = Granted { contexts: 1, lsaSize: 1, backend, ..Granted::default() };
        let resources = Resources::default();
        let dev_comm = DevComm { id, api: Api::Shmem, resources, granted, contexts: 1 };
        Ok(OpenSession { dev_comm, heap, used: 0, windows: Vec::new() })
    }

    pub(crate) fn end_session(&mut self) -> Result<()> {
        let Some(open) = self.shmem.take() else { return Ok(()) };
        self.doing("releasing the symmetric heap");
        self.images.retain(|image| !open.holds(image.allocation.address));
        self.shmem_host()?.end_session()
    }

    /// A window of the symmetric heap, between guard bands.
    pub fn symmetric(&mut self, name: &'static str, bytes: u64) -> Result<Window> {
        self.place(name, bytes, 0, GUARD_BYTES)
    }

    /// The same, with an edge between two parts of the heap `before` bytes into it.
    pub fn symmetric_at_edge(
        &mut self,
        name: &'static str,
        bytes: u64,
        before: u64,
    ) -> Result<Window> {
        self.place(name, bytes, before, HEAP_PART_BYTES)
    }

    /// A symmetric window that starts as `bytes`, and must stay so unless the case says otherwise.
    pub fn symmetric_with(&mut self, name: &'static str, bytes: Vec<u8>) -> Result<Window> {
        let window = self.symmetric(name, bytes.len() as u64)?;
        self.write(window, Data::Bytes(bytes)).map(|()| window)
    }

    fn place(
        &mut self,
        name: &'static str,
        bytes: u64,
        aligned: u64,
        alignment: u64,
    ) -> Result<Window> {
        self.allocations_made += 1;
        let (serial, whole) = (self.allocations_made, bytes.saturating_add(2 * GUARD_BYTES));
        let open = self.session()?;
        let offset = open.take(whole, GUARD_BYTES + aligned, alignment)?;
        let allocation = Allocation { serial, address: open.heap + offset, bytes: whole };
        let handle = allocation.address + GUARD_BYTES;
        let window = Span { name, handle, allocation, window_start: GUARD_BYTES, offset: 0, bytes };
        open.windows.push(window);
        self.transcribe(|| Action::Place {
            name,
            handle,
            allocation: serial,
            offset,
            window_offset: offset + GUARD_BYTES,
        });
        self.give_pattern(allocation).map(|_| window)
    }

    /// The team of some PEs of the world.
    pub fn split_team(&mut self, shape: ShmemTeamShape) -> Result<ShmemTeam> {
        let ShmemTeamShape { start, stride, size } = shape;
        let last = i64::from(start) + i64::from(stride) * (i64::from(size) - 1);
        let fits = start >= 0 && stride > 0 && size > 0 && last < self.ranks() as i64;
        ensure!(fits, "the case is at fault: {shape:?} is no part of the world");
        self.session()?;
        self.transcribe(|| Action::Other("makes a team"));
        self.doing("making a team");
        self.shmem_host()?.split_team(shape).map(ShmemTeam)
    }

    /// The handles of the queue pairs that a case has beside the default one.
    pub fn queue_pairs(&mut self) -> Result<[i32; QUEUE_PAIRS]> {
        self.session()?;
        self.doing("making queue pairs");
        self.shmem_host()?.queue_pairs()
    }

    /// Has the library make `count` more, which the case cannot use. They last as long as the worker.
    pub fn add_queue_pairs(&mut self, count: usize) -> Result<()> {
        self.session()?;
        self.transcribe(|| Action::AddQueuePairs(count));
        self.doing("making queue pairs");
        self.shmem_host()?.add_queue_pairs(count)
    }

    /// A script for kernels of NVSHMEM's API. It can have no steps.
    pub fn shmem_script(&mut self) -> Result<Script> {
        let dev_comm = self.session()?.dev_comm;
        Ok(self.script(dev_comm))
    }

    /// Runs one block of a kernel, as [`Test::run`] does.
    pub fn run_kernel(&mut self, arguments: impl KernelCall) -> Result<()> {
        let mut script = self.shmem_script()?;
        script.kernel(arguments);
        self.run(script)
    }
}
