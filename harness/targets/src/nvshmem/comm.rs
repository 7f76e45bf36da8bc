//! NVSHMEM once it has started. A process can start it once, so a worker has one such communicator.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use gin_api::engine::Job;
use gin_api::kernel::DeviceCode;
use gin_api::target::{
    Address, AsyncError, Comm, GinHost, GraphId, HEAP_BYTES, HEAP_PART_BYTES, KernelLaunch,
    QUEUE_PAIRS, Session, ShmemCall, ShmemHost, Target, TeamHandle, Transport,
};
use gin_api::{Backend, CommOptions};
use gin_device::{BuiltImages, Detour, Device, Gpu, Images};
use gin_kernels::abi::{Outcome, ShmemTeamShape};
use gin_provider::GpuSlot;

use crate::nvshmem::library::{Library, check};
use crate::nvshmem::streams::Streams;
use crate::nvshmem::transport::{self, ANY_BACKEND, NO_COMM};
use crate::nvshmem::variables::PART_BYTES;

const TEAM_WORLD: TeamHandle = 0;
/// The PEs that reach each other's memory.
const TEAM_SHARED: TeamHandle = 1;
/// What is allocated beyond the cases' heap, for the calls that warm a stream up.
const SCRATCH_BYTES: u64 = 4096;

/// Compiled code, each module of which the library is told of.
struct AdoptedImages {
    built: BuiltImages,
    library: Rc<Library>,
}

impl Images for AdoptedImages {
    fn compile(&self, backend: Backend, code: &[DeviceCode]) -> Result<()> {
        self.built.compile(backend, code)
    }

    fn image(&self, backend: Backend, code: &[DeviceCode]) -> Result<(Vec<u8>, Vec<DeviceCode>)> {
        self.built.image(backend, code)
    }

    fn loaded(&self, kernel: usize) -> Result<()> {
        // SAFETY: the driver has just loaded it, for good.
        unsafe { self.library.adopt(kernel) }
    }
}

pub(super) struct Nvshmem {
    library: Rc<Library>,
    gpu: Rc<Gpu>,
    pub memory: Arc<Detour>,
    has_started: std::cell::Cell<bool>,
}

impl Nvshmem {
    pub fn new(library: Library, slot: GpuSlot, job: Arc<dyn Job>) -> Result<Self> {
        let (library, built) = (Rc::new(library), BuiltImages { builder: slot.builder, job });
        // Ranks meet before they start the library, whose own rendezvous would not wait for a compiler.
        built.compile(ANY_BACKEND, &[DeviceCode::Kernel(&transport::PROBE)])?;
        let images = Box::new(AdoptedImages { built, library: library.clone() });
        let gpu = Rc::new(Gpu::open(slot.driver, images, slot.notes)?);
        let memory = Detour::new(gpu.memory(), slot.way_round);
        Ok(Self { library, gpu, memory, has_started: false.into() })
    }
}

impl Target for Nvshmem {
    fn connect(&self, job: Arc<dyn Job>, _: &CommOptions) -> Result<Box<dyn Comm>> {
        ensure!(!self.has_started.replace(true), "NVSHMEM has no second communicator");
        let (library, gpu) = (self.library.clone(), self.gpu.clone());
        let (rank, ranks) = (job.placement().rank, job.placement().ranks);
        library.start(rank, ranks, |mine| job.all_gather(mine).swap_remove(0))?;
        // SAFETY: the library has started.
        let local_pes = unsafe { (library.calls.nvshmem_team_n_pes)(TEAM_SHARED) };
        let transport = transport::ask(&gpu, local_pes.max(1) as usize, ranks)?;
        let heap = allocate_heap(&library)?;
        let streams = Streams::new(library.clone(), gpu.clone(), job, heap + HEAP_BYTES);
        let (memory, teams, queue_pairs) = (self.memory.clone(), Vec::new(), None);
        Ok(Box::new(World { library, gpu, memory, transport, heap, teams, queue_pairs, streams }))
    }

    fn device_bytes(&self) -> Result<u64> {
        self.gpu.used_bytes()
    }

    fn time_copy(&self, bytes: u64) -> Result<Duration> {
        self.gpu.time_copy(bytes)
    }
}

/// Collective. The library registers each piece by which its heap grows apart from the others. Where those
/// may be small, the heap is first made to grow part by part, so that the cases' memory has edges in it.
fn allocate_heap(library: &Library) -> Result<Address> {
    let (calls, bytes) = (&library.calls, HEAP_BYTES + SCRATCH_BYTES);
    // Two more leave room for the alignment.
    let parts = if std::env::var_os(PART_BYTES).is_some() {
        bytes.div_ceil(HEAP_PART_BYTES) + 2
    } else {
        0
    };
    // SAFETY: the library has started, and each part is freed once, unused.
    let heap = unsafe {
        let parts =
            Vec::from_iter((0..parts).map(|_| (calls.nvshmem_malloc)(HEAP_PART_BYTES as usize)));
        parts.into_iter().for_each(|part| (calls.nvshmem_free)(part));
        (calls.nvshmem_align)(HEAP_PART_BYTES as usize, bytes as usize)
    };
    ensure!(heap != 0, "nvshmem_align gave no memory for {} MiB", bytes >> 20);
    Ok(heap)
}

struct World {
    library: Rc<Library>,
    gpu: Rc<Gpu>,
    memory: Arc<Detour>,
    transport: Transport,
    /// Every session has the same.
    heap: Address,
    /// Those of the session that this PE is in.
    teams: Vec<TeamHandle>,
    queue_pairs: Option<[i32; QUEUE_PAIRS]>,
    streams: Streams,
}

impl World {
    fn range(&self, allocation: Address, offset: u64, bytes: usize) -> Result<Address> {
        let start = allocation + offset;
        let is_inside = self.heap <= start && start + bytes as u64 <= self.heap + HEAP_BYTES;
        ensure!(is_inside, "a copy reaches outside the symmetric heap");
        Ok(start)
    }

    /// Gives their handles.
    fn make_queue_pairs(&self, count: usize) -> Result<Vec<i32>> {
        let create = self.library.qp_create.context("the library has no nvshmemx_qp_create")?;
        let mut handles = std::ptr::null_mut();
        // SAFETY: it only writes the pointer.
        check("nvshmemx_qp_create", unsafe { create(count.try_into()?, &mut handles) })?;
        ensure!(!handles.is_null(), "nvshmemx_qp_create gave no handles");
        // SAFETY: it points to that many handles on the host.
        Ok(unsafe { std::slice::from_raw_parts(handles, count) }.to_vec())
    }
}

impl Comm for World {
    fn allocate(&mut self, _: u64) -> Result<Address> {
        bail!("NVSHMEM has no memory but its symmetric heap")
    }

    fn free(&mut self, _: Address) -> Result<()> {
        bail!("no such allocation")
    }

    fn read(&self, allocation: Address, offset: u64, into: &mut [u8]) -> Result<()> {
        // SAFETY: `range` has found the bytes inside the heap.
        unsafe { self.gpu.read(self.range(allocation, offset, into.len())?, into) }
    }

    fn write(&mut self, allocation: Address, offset: u64, from: &[u8]) -> Result<()> {
        // SAFETY: as in `read`.
        unsafe {
            self.gpu.write(self.range(allocation, offset, from.len())?, from.as_ptr(), from.len())
        }
    }

    fn prepare(&mut self, _: Backend, code: &[DeviceCode]) -> Result<()> {
        self.gpu.prepare(ANY_BACKEND, code)
    }

    unsafe fn launch(&mut self, launch: &KernelLaunch) -> Result<Vec<Outcome>> {
        let comm = std::ptr::from_ref(NO_COMM).cast();
        // SAFETY: that is what its kernels take first, and the rest is the caller's promise.
        unsafe { self.gpu.launch(comm, ANY_BACKEND, launch.kernel, &launch.program) }
    }

    /// NVSHMEM ends the process at an error in the network.
    fn async_error(&self) -> Result<Option<AsyncError>> {
        Ok(None)
    }

    fn close(self: Box<Self>) -> Result<()> {
        // SAFETY: this consumes the only user of the heap and of the library.
        unsafe {
            (self.library.calls.nvshmem_free)(self.heap);
            (self.library.calls.nvshmemx_hostlib_finalize)();
        }
        Ok(())
    }

    fn gin(&mut self) -> Option<&mut dyn GinHost> {
        None
    }

    fn shmem(&mut self) -> Option<&mut dyn ShmemHost> {
        Some(self)
    }
}

impl ShmemHost for World {
    fn transport(&self) -> Transport {
        self.transport
    }

    fn begin_session(&mut self) -> Result<Session> {
        Ok(Session { id: 0, heap: self.heap })
    }

    fn end_session(&mut self) -> Result<()> {
        self.streams.forget_graphs();
        for team in self.teams.drain(..) {
            // SAFETY: the team is live, and no kernel is running.
            unsafe { (self.library.calls.nvshmem_team_destroy)(team) };
        }
        Ok(())
    }

    fn split_team(
        &mut self,
        ShmemTeamShape { start, stride, size }: ShmemTeamShape,
    ) -> Result<TeamHandle> {
        let (split, mut team) = (self.library.calls.nvshmem_team_split_strided, -1);
        // It waits in `cudaDeviceSynchronize` for a kernel that needs the network.
        // SAFETY: with a mask of 0 it reads no configuration, and it only writes the handle.
        let code = self.memory.during(|| unsafe {
            split(TEAM_WORLD, start, stride, size, std::ptr::null(), 0, &mut team)
        })?;
        check("nvshmem_team_split_strided", code)?;
        self.teams.extend((team >= 0).then_some(team));
        Ok(team)
    }

    fn queue_pairs(&mut self) -> Result<[i32; QUEUE_PAIRS]> {
        if let Some(made) = self.queue_pairs {
            return Ok(made);
        }
        let made = self.make_queue_pairs(QUEUE_PAIRS)?;
        Ok(*self.queue_pairs.insert(std::array::from_fn(|index| made[index])))
    }

    fn add_queue_pairs(&mut self, count: usize) -> Result<()> {
        self.make_queue_pairs(count).map(drop)
    }

    unsafe fn run_on_stream(&mut self, calls: &[ShmemCall]) -> Result<Vec<Outcome>> {
        // SAFETY: the caller's promise.
        unsafe { self.streams.run(calls) }
    }

    unsafe fn capture_graph(&mut self, calls: &[ShmemCall]) -> Result<GraphId> {
        // SAFETY: the caller's promise.
        unsafe { self.streams.capture(calls) }
    }

    unsafe fn run_graph(&mut self, graph: GraphId, calls: &[ShmemCall]) -> Result<Vec<Outcome>> {
        // SAFETY: the caller's promise.
        unsafe { self.streams.run_graph(graph, calls) }
    }
}
