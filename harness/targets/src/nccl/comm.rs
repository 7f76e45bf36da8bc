//! An NCCL communicator.

mod log;
mod streams;

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use gin_api::kernel::{DeviceCode, Kernel};
use gin_api::stream_call::{DataType, StreamCall};
use gin_api::target::{Address, Comm, DevCommId, GraphId, Program, WindowHandle};
use gin_api::{Backend, CommOptions, Connection, Job, Log, Reduction, WindowFlags};
use gin_device::{Device, Gpu, watch_kernel};
use gin_kernels::abi::{Granted, Outcome, PointerKind, Properties, Resources, Team, TeamShape};

use self::streams::Streams;
use crate::nccl::library::{CommHandle, Library, UniqueId};

pub(crate) struct Communicator {
    library: Rc<Library>,
    gpu: Rc<Gpu>,
    job: Arc<dyn Job>,
    /// Null after an abort, for which the library has a check in every call.
    handle: CommHandle,
    options: CommOptions,
    streams: Streams,
    /// An error that the library told of while a kernel ran, and that no case has had yet.
    overheard: Cell<Option<String>>,
    allocation_sizes: HashMap<Address, u64>,
    /// Each devComm's `KernelComm`, as opaque words, and its backend.
    kernel_comms: HashMap<DevCommId, (Vec<u64>, Backend)>,
    kernel_comms_made: u64,
}

impl Communicator {
    pub fn connect(
        library: Rc<Library>,
        gpu: Rc<Gpu>,
        job: Arc<dyn Job>,
        options: &CommOptions,
    ) -> Result<Self> {
        let (rank, ranks) = (job.placement().rank as i32, job.placement().ranks as i32);
        let mut id = UniqueId([0; 128]);
        if rank == 0 {
            // SAFETY: it only writes `id`.
            library.check("ncclGetUniqueId", unsafe { (library.unique_id)(&mut id) })?;
        }
        let from_first = job.all_gather(if rank == 0 { &id.0 } else { &[] }).swap_remove(0);
        let id = UniqueId(from_first[..].try_into()?);
        let mut handle = std::ptr::null_mut();
        // SAFETY: every rank passes the same id and count.
        library.check("ncclCommInitRank", unsafe {
            (library.create_comm)(&mut handle, ranks, &id, rank, options)
        })?;
        Ok(Self { options: *options, ..Self::around(handle, library, gpu, job) })
    }

    fn around(handle: CommHandle, library: Rc<Library>, gpu: Rc<Gpu>, job: Arc<dyn Job>) -> Self {
        let (overheard, allocation_sizes, kernel_comms, streams) = Default::default();
        Self {
            library,
            gpu,
            job,
            handle,
            options: CommOptions::default(),
            streams,
            overheard,
            allocation_sizes,
            kernel_comms,
            kernel_comms_made: 0,
        }
    }

    fn add_dev_comm(&mut self, wanted: &Resources, in_group: bool) -> Result<(DevCommId, Granted)> {
        let mut kernel_comm = vec![0; (self.library.kernel_comm_bytes)().div_ceil(8)];
        let (create, mut granted) = (self.library.create_kernel_comm, Granted::default());
        // SAFETY: `kernel_comm` has the size that the host calls asked for.
        self.check("ncclDevCommCreate", unsafe {
            create(
                self.handle,
                wanted,
                in_group,
                self.options.alwaysAsks,
                kernel_comm.as_mut_ptr(),
                &mut granted,
            )
        })?;
        self.library.install.check_taken(Backend(granted.backend))?;
        granted.contexts =
            self.library.install.distinct_contexts(Backend(granted.backend), granted.contexts);
        self.kernel_comms_made += 1;
        let has_gin = wanted.connection != Connection::None;
        let backend = if has_gin { Backend(granted.backend) } else { Backend::NONE };
        self.kernel_comms.insert(self.kernel_comms_made, (kernel_comm, backend));
        Ok((self.kernel_comms_made, granted))
    }

    /// A devComm's `KernelComm`, and the backend that its kernels are compiled for.
    fn kernel_comm(&self, dev_comm: DevCommId) -> Result<(*const u8, Backend)> {
        let (kernel_comm, backend) = self.kernel_comms.get(&dev_comm).context("no such devComm")?;
        Ok((kernel_comm.as_ptr().cast(), self.to_compile_for(*backend)))
    }

    fn range(&self, allocation: Address, offset: u64, bytes: usize) -> Result<Address> {
        let size = self.allocation_sizes.get(&allocation).context("no such allocation")?;
        ensure!(offset + bytes as u64 <= *size, "a copy reaches outside its allocation");
        Ok(allocation + offset)
    }

    /// Runs `kernel`, which must make no call of the library.
    fn watched<T>(&self, kernel: impl FnOnce() -> T) -> T {
        let (library, handle) = (&*self.library, self.handle as usize);
        if self.handle.is_null() {
            return kernel();
        }
        let ask = move || {
            // SAFETY: the communicator outlives the watch, during which nothing else uses it.
            let answer = unsafe { library.error_of(handle as CommHandle) };
            answer.unwrap_or_else(|refusal| Some(refusal.to_string()))
        };
        let (result, error) = watch_kernel(&*self.job, ask, kernel);
        self.overheard.set(self.overheard.take().or(error));
        result
    }

    /// Code that uses no GIN can be compiled for any backend, and the likeliest is in the cache.
    fn to_compile_for(&self, backend: Backend) -> Backend {
        if backend != Backend::NONE {
            return backend;
        }
        let told = self.properties().map_or(0, |it| it.backend.max(it.railBackend));
        if told > 0 && self.library.install.check_taken(Backend(told)).is_ok() {
            Backend(told)
        } else {
            Backend::PROXY
        }
    }

    /// # Safety
    /// As for [`Comm::launch_kernel`], or without a kernel as for [`Comm::launch`].
    unsafe fn run(
        &self,
        dev_comm: DevCommId,
        kernel: Option<&'static Kernel>,
        program: &Program,
    ) -> Result<Vec<Outcome>> {
        let (kernel_comm, backend) = self.kernel_comm(dev_comm)?;
        // SAFETY: the `KernelComm` and the kernel come from the same headers; the rest is the caller's.
        self.watched(|| unsafe { self.gpu.launch(kernel_comm, backend, kernel, program) })
    }

    /// Waits for a call that gave `code` to finish, and gives its result.
    fn check(&self, call: &'static str, code: i32) -> Result<()> {
        const IN_PROGRESS: i32 = 7;
        let code = if self.options.alwaysAsks && code == 0 { IN_PROGRESS } else { code };
        // SAFETY: the handle is live, or null.
        Ok(self.library.check(call, unsafe { (self.library.finish_call)(self.handle, code) })?)
    }
}

impl Comm for Communicator {
    fn properties(&self) -> Result<Properties> {
        let mut properties = Properties::default();
        // SAFETY: the communicator is live.
        let code = unsafe { (self.library.properties)(self.handle, &mut properties) };
        self.check("ncclCommQueryProperties", code).map(|()| properties)
    }

    fn team(&self, team: Team) -> TeamShape {
        let mut shape = TeamShape::default();
        // SAFETY: the communicator is live.
        unsafe { (self.library.team)(self.handle, team, &mut shape) };
        shape
    }

    fn allocate(&mut self, bytes: u64) -> Result<Address> {
        let mut address = 0;
        // SAFETY: it only writes `address`.
        self.check("ncclMemAlloc", unsafe {
            (self.library.mem_alloc)(&mut address, bytes as usize)
        })?;
        self.allocation_sizes.insert(address, bytes);
        Ok(address)
    }

    fn free(&mut self, allocation: Address) -> Result<()> {
        self.allocation_sizes.remove(&allocation).context("no such allocation")?;
        // SAFETY: the allocation was live until the line above.
        self.check("ncclMemFree", unsafe { (self.library.mem_free)(allocation) })
    }

    fn read(&self, allocation: Address, offset: u64, into: &mut [u8]) -> Result<()> {
        // SAFETY: `range` has found the bytes inside a live allocation.
        unsafe { self.gpu.read(self.range(allocation, offset, into.len())?, into) }
    }

    fn write(&mut self, allocation: Address, offset: u64, from: &[u8]) -> Result<()> {
        // SAFETY: as in `read`.
        unsafe {
            self.gpu.write(self.range(allocation, offset, from.len())?, from.as_ptr(), from.len())
        }
    }

    fn register(
        &mut self,
        address: Address,
        bytes: u64,
        flags: WindowFlags,
    ) -> Result<WindowHandle> {
        let mut window = 0;
        // SAFETY: the library asks the driver about the range before it uses it.
        let code = unsafe {
            (self.library.register)(self.handle, address, bytes as usize, &mut window, flags as i32)
        };
        self.check("ncclCommWindowRegister", code).map(|()| window)
    }

    fn deregister(&mut self, window: WindowHandle) -> Result<()> {
        // SAFETY: the library looks the handle up before it uses it.
        self.check("ncclCommWindowDeregister", unsafe {
            (self.library.deregister)(self.handle, window)
        })
    }

    fn peer_pointer(
        &self,
        window: WindowHandle,
        offset: u64,
        kind: PointerKind,
        peer: usize,
    ) -> Result<Address> {
        let (name, query) = match kind {
            PointerKind::Lsa => ("ncclGetLsaDevicePointer", self.library.lsa_pointer),
            _ => ("ncclGetPeerDevicePointer", self.library.peer_pointer),
        };
        let query = query.with_context(|| format!("the library has no {name}"))?;
        let mut address = 0;
        // SAFETY: the library looks the handle up before it uses it.
        self.check(name, unsafe { query(window, offset as usize, peer as i32, &mut address) })?;
        Ok(address)
    }

    fn create_dev_comm(&mut self, resources: &Resources) -> Result<(DevCommId, Granted)> {
        self.add_dev_comm(resources, false)
    }

    fn create_dev_comm_in_group(&mut self, resources: &Resources) -> Result<(DevCommId, Granted)> {
        self.add_dev_comm(resources, true)
    }

    fn try_dev_comm_of(&mut self, version: u32, resources: &Resources) -> Result<Option<u32>> {
        let mut stamp = 0;
        // SAFETY: the communicator is live.
        self.check("ncclDevCommCreate", unsafe {
            (self.library.try_dev_comm_of)(self.handle, version, resources, &mut stamp)
        })?;
        Ok((stamp != 0).then_some(stamp))
    }

    fn split(&mut self, colour: i32, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        let (key, mut handle) = (job.placement().rank as i32, std::ptr::null_mut());
        // SAFETY: the communicator is live, and a null configuration stands for its own.
        self.check("ncclCommSplit", unsafe {
            (self.library.split)(self.handle, colour, key, &mut handle, std::ptr::null())
        })?;
        let child = Self::around(handle, self.library.clone(), self.gpu.clone(), job);
        Ok(Box::new(Self { options: self.options, ..child }))
    }

    fn destroy_dev_comm(&mut self, dev_comm: DevCommId) -> Result<()> {
        let (kernel_comm, _) = self.kernel_comms.remove(&dev_comm).context("no such devComm")?;
        // SAFETY: the `KernelComm` was live until the line above, and launches are synchronous.
        self.check("ncclDevCommDestroy", unsafe {
            (self.library.destroy_kernel_comm)(self.handle, kernel_comm.as_ptr())
        })
    }

    fn prepare(&mut self, backend: Backend, code: &[DeviceCode]) -> Result<()> {
        self.gpu.prepare(self.to_compile_for(backend), code)
    }

    unsafe fn launch(&mut self, dev_comm: DevCommId, program: &Program) -> Result<Vec<Outcome>> {
        // SAFETY: the caller's promise.
        unsafe { self.run(dev_comm, None, program) }
    }

    unsafe fn launch_kernel(
        &mut self,
        dev_comm: DevCommId,
        kernel: &'static Kernel,
        program: &Program,
    ) -> Result<Vec<Outcome>> {
        // SAFETY: the caller's promise.
        unsafe { self.run(dev_comm, Some(kernel), program) }
    }

    unsafe fn reduce_scatter(
        &mut self,
        src: Address,
        dst: Address,
        count: usize,
        op: Reduction,
    ) -> Result<()> {
        let op = match op {
            Reduction::Sum => 0,
            Reduction::Average => 4,
        };
        // SAFETY: the caller vouches for the buffers.
        let code = unsafe {
            (self.library.reduce_scatter)(
                src,
                dst,
                count,
                DataType::FLOAT32.0,
                op,
                self.handle,
                self.gpu.stream().raw(),
            )
        };
        self.check("ncclReduceScatter", code)?;
        self.watched(|| self.gpu.stream().synchronize())
    }

    fn has_host_puts(&self) -> Result<bool> {
        Ok(self.takes_one_sided_calls())
    }

    unsafe fn enqueue(&mut self, calls: &[StreamCall]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.queue_now(calls) }
    }

    fn synchronize(&mut self) -> Result<Vec<Outcome>> {
        self.drain_streams()
    }

    unsafe fn capture(&mut self, calls: &[StreamCall]) -> Result<GraphId> {
        // SAFETY: the caller's promise.
        unsafe { self.add_graph(calls) }
    }

    unsafe fn launch_graph(&mut self, graph: GraphId, calls: &[StreamCall]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.queue_graph(graph, calls) }
    }

    fn destroy_graph(&mut self, graph: GraphId) -> Result<()> {
        self.streams.remove_graph(graph)
    }

    fn set_capturing(&mut self, on: bool) -> Result<()> {
        let stream = self.gpu.stream();
        if on { stream.begin_capture() } else { stream.end_capture().map(drop) }
    }

    fn log(&self) -> Result<Log> {
        log::read()
    }

    fn abort(&mut self) -> Result<()> {
        let handle = std::mem::take(&mut self.handle);
        // SAFETY: that was the only holder of the handle.
        self.check("ncclCommAbort", unsafe { (self.library.abort)(handle) })
    }

    fn async_error(&self) -> Result<Option<String>> {
        if let Some(error) = self.overheard.take() {
            return Ok(Some(error));
        }
        // SAFETY: the communicator is live.
        Ok(unsafe { self.library.error_of(self.handle) }?)
    }

    fn close(self: Box<Self>) -> Result<()> {
        if self.options.nonBlocking {
            // SAFETY: the communicator is live.
            self.check("ncclCommFinalize", unsafe { (self.library.finalize)(self.handle) })?;
        }
        // SAFETY: this consumes the only holder of the handle.
        Ok(self.library.check("ncclCommDestroy", unsafe { (self.library.destroy)(self.handle) })?)
    }
}
