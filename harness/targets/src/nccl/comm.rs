//! An NCCL communicator.

mod gin;
mod life;
mod log;
mod streams;

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use gin_api::engine::Job;
use gin_api::kernel::DeviceCode;
use gin_api::target::{Address, AsyncError, Comm, DevCommId, GinHost, KernelLaunch};
use gin_api::{Backend, CommOptions, SEGMENT_BYTES};
use gin_device::{Device, Gpu, watch_kernel};
use gin_kernels::abi::Outcome;

use self::streams::Streams;
use crate::nccl::library::{CommHandle, Library};

pub(crate) struct Communicator {
    library: Rc<Library>,
    gpu: Rc<Gpu>,
    job: Arc<dyn Job>,
    /// Null after an abort, for which the library has a check in every call.
    handle: CommHandle,
    options: CommOptions,
    streams: Streams,
    /// An error that the library told of while a kernel ran, and that no case has had yet.
    overheard: Cell<Option<AsyncError>>,
    allocations: HashMap<Address, Allocation>,
    kernel_comms: HashMap<DevCommId, KernelComm>,
    kernel_comms_made: u64,
}

#[derive(Clone, Copy)]
struct Allocation {
    bytes: u64,
    /// Whether it is the driver's, and not the library's.
    has_segments: bool,
}

/// A devComm, as its kernels take it.
struct KernelComm {
    /// Opaque, because the layout changes between releases.
    words: Vec<u64>,
    backend: Backend,
}

impl Communicator {
    pub fn connect(
        library: Rc<Library>,
        gpu: Rc<Gpu>,
        job: Arc<dyn Job>,
        options: &CommOptions,
    ) -> Result<Self> {
        let (rank, ranks) = (job.placement().rank as i32, job.placement().ranks as i32);
        // SAFETY: it only writes the id.
        let make =
            |id: &mut _| library.check("ncclGetUniqueId", unsafe { (library.unique_id)(id) });
        let id = life::shared_id(&*job, |id| Ok(make(id)?))?;
        let mut handle = std::ptr::null_mut();
        // SAFETY: every rank passes the same id and count.
        library.check("ncclCommInitRank", unsafe {
            (library.create_comm)(&mut handle, ranks, &id, rank, options)
        })?;
        Ok(Self { options: *options, ..Self::around(handle, library, gpu, job) })
    }

    fn around(handle: CommHandle, library: Rc<Library>, gpu: Rc<Gpu>, job: Arc<dyn Job>) -> Self {
        Self {
            library,
            gpu,
            job,
            handle,
            options: CommOptions::default(),
            streams: Streams::default(),
            overheard: Cell::default(),
            allocations: HashMap::new(),
            kernel_comms: HashMap::new(),
            kernel_comms_made: 0,
        }
    }

    /// A devComm's `KernelComm`, and the backend that its kernels are compiled for.
    fn kernel_comm(&self, dev_comm: DevCommId) -> Result<(*const u8, Backend)> {
        let KernelComm { words, backend } =
            self.kernel_comms.get(&dev_comm).context("no such devComm")?;
        Ok((words.as_ptr().cast(), self.to_compile_for(*backend)))
    }

    /// The copies that move `bytes` bytes at `offset`: the address of each, and which of the bytes it has.
    fn copies(
        &self,
        allocation: Address,
        offset: u64,
        bytes: usize,
    ) -> Result<impl Iterator<Item = (Address, Range<usize>)> + use<>> {
        let whole = *self.allocations.get(&allocation).context("no such allocation")?;
        let end = offset + bytes as u64;
        ensure!(end <= whole.bytes, "a copy reaches outside its allocation");
        let unit = if whole.has_segments { SEGMENT_BYTES } else { whole.bytes.max(1) };
        Ok((offset / unit..end.div_ceil(unit)).map(move |index| {
            let (from, to) = (offset.max(index * unit), end.min((index + 1) * unit));
            (allocation + from, (from - offset) as usize..(to - offset) as usize)
        }))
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
            answer.unwrap_or_else(|refusal| {
                Some(AsyncError { reason: refusal.to_string(), connection: refusal.connection })
            })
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

    /// Waits for a call that gave `code` to finish, and gives its result.
    fn check(&self, call: &'static str, code: i32) -> Result<()> {
        const IN_PROGRESS: i32 = 7;
        let code = if self.options.alwaysAsks && code == 0 { IN_PROGRESS } else { code };
        // SAFETY: the handle is live, or null.
        Ok(self.library.check(call, unsafe { (self.library.finish_call)(self.handle, code) })?)
    }
}

impl Comm for Communicator {
    fn allocate(&mut self, bytes: u64) -> Result<Address> {
        let mut address = 0;
        // SAFETY: it only writes `address`.
        self.check("ncclMemAlloc", unsafe {
            (self.library.mem_alloc)(&mut address, bytes as usize)
        })?;
        self.allocations.insert(address, Allocation { bytes, has_segments: false });
        Ok(address)
    }

    fn free(&mut self, allocation: Address) -> Result<()> {
        let freed = self.allocations.remove(&allocation).context("no such allocation")?;
        if freed.has_segments {
            let count = (freed.bytes / SEGMENT_BYTES) as usize;
            // SAFETY: the allocation was live until now.
            unsafe { self.gpu.driver().free_segments(allocation, count) };
            return Ok(());
        }
        // SAFETY: the allocation was live until now.
        self.check("ncclMemFree", unsafe { (self.library.mem_free)(allocation) })
    }

    fn read(&self, allocation: Address, offset: u64, into: &mut [u8]) -> Result<()> {
        self.copies(allocation, offset, into.len())?.try_for_each(|(address, part)| {
            // SAFETY: `copies` has found the bytes inside a live allocation.
            unsafe { self.gpu.read(address, &mut into[part]) }
        })
    }

    fn write(&mut self, allocation: Address, offset: u64, from: &[u8]) -> Result<()> {
        self.copies(allocation, offset, from.len())?.try_for_each(|(address, part)| {
            let part = &from[part];
            // SAFETY: as in `read`.
            unsafe { self.gpu.write(address, part.as_ptr(), part.len()) }
        })
    }

    fn prepare(&mut self, backend: Backend, code: &[DeviceCode]) -> Result<()> {
        self.gpu.prepare(self.to_compile_for(backend), code)
    }

    unsafe fn launch(&mut self, launch: &KernelLaunch) -> Result<Vec<Outcome>> {
        let KernelLaunch { dev_comm, kernel, program } = launch;
        let (kernel_comm, backend) = self.kernel_comm(*dev_comm)?;
        // SAFETY: the `KernelComm` and the kernel come from the same headers; the rest is the caller's.
        self.watched(|| unsafe { self.gpu.launch(kernel_comm, backend, *kernel, program) })
    }

    fn async_error(&self) -> Result<Option<AsyncError>> {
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

    fn gin(&mut self) -> Option<&mut dyn GinHost> {
        Some(self)
    }
}
