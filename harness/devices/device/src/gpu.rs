//! A GPU as a [`Device`].

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use gin_api::Backend;
use gin_api::target::{Address, NOTES_BYTES, Notes, Program};
use gin_api::transcript::device_code;
use gin_kernels::abi::{Outcome, Step};
use gin_kernels::{DeviceCode, Kernel};
use gin_softnic::Memory;

use crate::held::{GRANULE, Held};
use crate::images::Kernels;
use crate::{Buffer, Copier, Device, Driver, Images, Stream, TIMED_COPIES};

pub struct Gpu {
    driver: Arc<dyn Driver>,
    kernels: Kernels,
    stream: Box<dyn Stream>,
    copier: Copier,
    for_nic: Arc<Copier>,
    notes: Address,
    /// The last launch's steps and outcomes, kept because allocating is slow.
    launch_buffer: Cell<Option<Held>>,
}

impl Gpu {
    pub fn open(driver: Arc<dyn Driver>, images: Box<dyn Images>, notes: Notes) -> Result<Self> {
        Ok(Self {
            kernels: Kernels::new(images),
            // SAFETY: the notes are whole pages, live for good, and made of atomics.
            notes: unsafe { driver.pin(notes.as_ptr() as Address, NOTES_BYTES) }?,
            stream: driver.stream()?,
            copier: Copier::new(driver.clone())?,
            for_nic: Arc::new(Copier::new(driver.clone())?),
            launch_buffer: Cell::new(None),
            driver,
        })
    }

    /// The stream that kernels run on.
    pub fn stream(&self) -> &dyn Stream {
        &*self.stream
    }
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
        let (code, count) = (device_code(kernel, &program.steps), program.steps.len());
        let kernel = self.kernels.running(&*self.driver, backend, &code)?;
        let (step_bytes, outcome_bytes) = (count * size_of::<Step>(), count * size_of::<Outcome>());
        let mut outcomes = vec![Outcome::default(); count];
        let needed = ((step_bytes + outcome_bytes + 8) as u64).next_multiple_of(GRANULE);
        let kept = self.launch_buffer.take().filter(|kept| kept.bytes >= needed);
        let buffer = kept.map_or_else(|| Held::device(&self.driver, needed), Ok)?;
        let (steps, results) = (buffer.address, buffer.address + step_bytes as u64);
        let launch = program.launch(steps, results, self.notes, results + outcome_bytes as u64);
        // SAFETY: the buffer holds the steps, the outcomes and the count of finished blocks, each
        // written before the kernel starts and kept until it ends. The kernel writes only valid
        // outcomes, and the caller vouches for the `KernelComm` and for what the steps name.
        unsafe {
            self.copier.write_raw(steps, program.steps.as_ptr().cast(), step_bytes)?;
            self.copier.write(results, &vec![0; outcome_bytes + 8])?;
            self.copier.settle()?;
            let mut arguments = [kernel_comm as *mut c_void, &raw const launch as *mut c_void];
            self.stream.launch(kernel, launch.blocks + 1, program.threads, &mut arguments)?;
            self.stream.synchronize().context("a kernel failed")?;
            let bytes = std::slice::from_raw_parts_mut(outcomes.as_mut_ptr().cast(), outcome_bytes);
            self.copier.read(results, bytes)?;
        }
        self.launch_buffer.set(Some(buffer));
        Ok(outcomes)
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
