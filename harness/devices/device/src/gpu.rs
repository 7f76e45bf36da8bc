//! A GPU as a [`Device`].

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gin_api::Backend;
use gin_api::engine::transcript::device_code;
use gin_api::target::{Address, NOTES_BYTES, Notes, Program};
use gin_kernels::abi::{Launch, Outcome, Step};
use gin_kernels::{DeviceCode, Kernel};
use gin_nic::core::Memory;

use crate::held::{GRANULE, Held};
use crate::images::Kernels;
use crate::{Buffer, Copier, Device, Driver, Images, Stream, TIMED_COPIES};

pub struct Gpu {
    driver: Arc<dyn Driver>,
    kernels: Kernels,
    warm_kernels: RefCell<HashSet<usize>>,
    stream: Box<dyn Stream>,
    second_stream: OnceCell<Box<dyn Stream>>,
    copier: Copier,
    for_nic: Arc<Copier>,
    notes: Address,
    /// For launches' steps and outcomes, kept because allocating is slow.
    spare_buffers: RefCell<Vec<Held>>,
}

/// A loaded kernel, and the device memory of its steps and outcomes.
pub struct StagedKernel {
    kernel: usize,
    /// The steps, the outcomes and the count of finished blocks.
    buffer: Held,
    launch: Launch,
    steps: usize,
    threads: u32,
}

impl Gpu {
    pub fn open(driver: Arc<dyn Driver>, images: Box<dyn Images>, notes: Notes) -> Result<Self> {
        Ok(Self {
            kernels: Kernels::new(images),
            warm_kernels: RefCell::default(),
            // SAFETY: the notes are whole pages, live for good, and made of atomics.
            notes: unsafe { driver.pin(notes.as_ptr() as Address, NOTES_BYTES) }?,
            stream: driver.stream()?,
            copier: Copier::new(driver.clone())?,
            for_nic: Arc::new(Copier::new(driver.clone())?),
            second_stream: OnceCell::new(),
            spare_buffers: RefCell::default(),
            driver,
        })
    }

    pub fn driver(&self) -> &dyn Driver {
        &*self.driver
    }

    /// The stream that kernels run on.
    pub fn stream(&self) -> &dyn Stream {
        &*self.stream
    }

    /// Stream 0 is [`Gpu::stream`]. Any other number gives a second one.
    pub fn stream_at(&self, index: usize) -> Result<&dyn Stream> {
        Ok(match (index, self.second_stream.get()) {
            (0, _) => self.stream(),
            (_, Some(second)) => &**second,
            (_, None) => self.driver.stream().map(|it| &**self.second_stream.get_or_init(|| it))?,
        })
    }

    /// Waits for both streams.
    pub fn synchronize(&self) -> Result<()> {
        [&self.stream]
            .into_iter()
            .chain(self.second_stream.get())
            .try_for_each(|it| it.synchronize())
    }

    /// Does all that a launch needs beforehand. That may wait for the GPU, so it cannot come behind
    /// queued work that waits for a peer, or inside a capture.
    ///
    /// # Safety
    /// `kernel_comm` must point to what kernels of `backend` take first.
    pub unsafe fn stage(
        &self,
        kernel_comm: *const u8,
        backend: Backend,
        kernel: Option<&'static Kernel>,
        program: &Program,
    ) -> Result<StagedKernel> {
        let (code, steps) = (device_code(kernel, &program.steps), program.steps.len());
        let kernel = self.kernels.running(&*self.driver, backend, &code)?;
        let [step_bytes, outcome_bytes] =
            [size_of::<Step>(), size_of::<Outcome>()].map(|size| (steps * size) as u64);
        let needed = (step_bytes + outcome_bytes + 8).next_multiple_of(GRANULE);
        let kept = self.spare_buffers.borrow_mut().pop().filter(|kept| kept.bytes >= needed);
        let buffer = kept.map_or_else(|| Held::device(&self.driver, needed), Ok)?;
        let outcomes = buffer.address + step_bytes;
        let launch = program.launch(buffer.address, outcomes, self.notes, outcomes + outcome_bytes);
        let staged = StagedKernel { kernel, buffer, launch, steps, threads: program.threads };
        self.restage(&staged, program)?;
        if !self.warm_kernels.borrow().contains(&kernel) {
            // SAFETY: the caller's promise.
            unsafe { self.warm_up(&staged, kernel_comm) }?;
        }
        Ok(staged)
    }

    /// Runs the kernel with nothing to do. At a kernel's first launch the driver may wait for all
    /// queued work, and meanwhile hold up the soft NIC's copies, which that work may be waiting for.
    ///
    /// # Safety
    /// As for [`Gpu::stage`].
    unsafe fn warm_up(&self, staged: &StagedKernel, kernel_comm: *const u8) -> Result<()> {
        let idle = Launch { blocks: 0, ..staged.launch };
        // SAFETY: the caller's promise. With no blocks, the kernel reads only the count of finished
        // ones, which is in the staged buffer.
        unsafe { queue(self.stream(), staged, &idle, kernel_comm) }?;
        self.stream.synchronize().context("a kernel failed with nothing to do")?;
        self.warm_kernels.borrow_mut().insert(staged.kernel);
        Ok(())
    }

    /// Gives a kernel that is not running new steps, and clears its outcomes.
    pub fn restage(&self, staged: &StagedKernel, program: &Program) -> Result<()> {
        let (steps, launch) = (&program.steps[..], &staged.launch);
        ensure!(steps.len() == staged.steps, "a staged kernel cannot change its count of steps");
        let zeroes = vec![0; steps.len() * size_of::<Outcome>() + 8];
        // SAFETY: the buffer was laid out for that many steps.
        unsafe {
            self.copier.write_raw(launch.steps as _, steps.as_ptr().cast(), size_of_val(steps))?;
            self.copier.write(launch.outcomes as _, &zeroes)?;
        }
        self.copier.settle()
    }

    /// Queues the kernel.
    ///
    /// # Safety
    /// As for [`Device::launch`], and `staged` must live until `stream` has been synchronised.
    pub unsafe fn start(
        &self,
        staged: &StagedKernel,
        kernel_comm: *const u8,
        stream: &dyn Stream,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { queue(stream, staged, &staged.launch, kernel_comm) }
    }

    /// Those of a kernel that has ended.
    pub fn outcomes(&self, staged: &StagedKernel) -> Result<Vec<Outcome>> {
        let mut outcomes = vec![Outcome::default(); staged.steps];
        let size = size_of_val(&outcomes[..]);
        // SAFETY: the buffer holds that many, and the kernel writes only valid ones.
        unsafe {
            let bytes = std::slice::from_raw_parts_mut(outcomes.as_mut_ptr().cast(), size);
            self.copier.read(staged.launch.outcomes as _, bytes)?;
        }
        Ok(outcomes)
    }

    /// Keeps the memory of a kernel that has ended for a later one.
    pub fn recycle(&self, staged: StagedKernel) {
        self.spare_buffers.borrow_mut().push(staged.buffer);
    }
}

/// # Safety
/// As for [`Gpu::start`], with `launch` in place of the staged one.
unsafe fn queue(
    stream: &dyn Stream,
    staged: &StagedKernel,
    launch: &Launch,
    kernel_comm: *const u8,
) -> Result<()> {
    let mut arguments = [kernel_comm as *mut c_void, &raw const *launch as *mut c_void];
    // SAFETY: the caller's promise. The extra block watches the others.
    unsafe { stream.launch(staged.kernel, launch.blocks + 1, staged.threads, &mut arguments) }
}

impl Device for Gpu {
    fn allocate(&self, bytes: u64) -> Result<Arc<dyn Buffer>> {
        let buffer = Held::device(&self.driver, bytes)?;
        // SAFETY: it has just been allocated, and lives past the synchronisation.
        unsafe { self.stream.clear(buffer.address, bytes as usize) }?;
        self.stream.synchronize()?;
        Ok(Arc::new(buffer))
    }

    fn allocate_mailbox(&self, bytes: u64) -> Result<Arc<dyn Buffer>> {
        Ok(Arc::new(Held::pinned(&self.driver, bytes.next_multiple_of(4096))?))
    }

    fn import(&self, key: &str) -> Result<Arc<dyn Buffer>> {
        let (bytes, handle) = key.split_once(' ').context("a peer's window is not on a GPU")?;
        let (bytes, handle) = (bytes.parse()?, hex::FromHex::from_hex(handle)?);
        let address = self.driver.import(handle).context("cannot map a local peer's window")?;
        Ok(Arc::new(Held::imported(&self.driver, address, bytes)))
    }

    fn memory(&self) -> Arc<dyn Memory> {
        self.for_nic.clone()
    }

    unsafe fn read(&self, address: Address, into: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copier.read(address, into) }
    }

    unsafe fn write(&self, address: Address, from: *const u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copier.write_raw(address, from, bytes) }?;
        self.copier.settle()
    }

    fn prepare(&self, backend: Backend, code: &[DeviceCode]) -> Result<()> {
        match code {
            [] => Ok(()),
            [_, _, ..] if code.iter().any(|it| it.kernel().is_some()) => {
                self.kernels.images.compile(backend, code)
            }
            of_one_launch => self.kernels.running(&*self.driver, backend, of_one_launch).map(drop),
        }
    }

    unsafe fn launch(
        &self,
        kernel_comm: *const u8,
        backend: Backend,
        kernel: Option<&'static Kernel>,
        program: &Program,
    ) -> Result<Vec<Outcome>> {
        // SAFETY: the caller's promise.
        let staged = unsafe { self.stage(kernel_comm, backend, kernel, program) }?;
        // SAFETY: the caller's promise, and the stream is synchronised straight away.
        unsafe { self.start(&staged, kernel_comm, self.stream()) }?;
        self.stream.synchronize().context("a kernel failed")?;
        self.outcomes(&staged).inspect(|_| self.recycle(staged))
    }

    fn used_bytes(&self) -> Result<u64> {
        self.driver.used_bytes()
    }

    fn time_copy(&self, bytes: u64) -> Result<Duration> {
        let (from, to) = (Held::pinned(&self.driver, bytes)?, Held::device(&self.driver, bytes)?);
        // SAFETY: as below. Memory that the CPU wrote last is slower to read.
        unsafe { self.stream.copy(from.address, to.address, bytes as usize) }?;
        (0..TIMED_COPIES).try_fold(Duration::MAX, |best, _| {
            self.stream.start_clock()?;
            // SAFETY: both have that size, and reading the clock waits for the copy.
            unsafe { self.stream.copy(to.address, from.address, bytes as usize) }?;
            self.stream.stop_clock()?;
            Ok(best.min(self.stream.read_clock()?))
        })
    }
}
