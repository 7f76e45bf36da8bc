//! The CPU as a [`Device`]. Its memory has no name in any file system, so nothing is left behind
//! however a process ends.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use gin_api::Backend;
use gin_api::target::{Address, Notes, Program};
use gin_kernels::abi::Outcome;
use gin_kernels::{CpuKernel, DeviceCode, Kernel, gin_run_script_on_cpu};
use gin_nic::core::{HostMemory, Memory};
use memmap2::MmapRaw;
use procfs::process::{MMapPath, Process};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::{Buffer, Device, TIMED_COPIES};

const NAME: &str = "gin-tests-window";

struct SharedMemory {
    file: File,
    map: MmapRaw,
}

impl Buffer for SharedMemory {
    fn address(&self) -> Address {
        self.map.as_ptr() as Address
    }

    fn bytes(&self) -> u64 {
        self.map.len() as u64
    }

    fn key(&self) -> Result<String> {
        Ok(format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd()))
    }
}

fn map(file: File) -> Result<Arc<dyn Buffer>> {
    Ok(Arc::new(SharedMemory { map: MmapRaw::map_raw(&file)?, file }))
}

/// Runs the kernels that were built against the reference's header.
pub struct Host {
    pub notes: Notes,
}

impl Device for Host {
    fn allocate(&self, bytes: u64) -> Result<Arc<dyn Buffer>> {
        let file = File::from(memfd_create(NAME, MemfdFlags::CLOEXEC)?);
        file.set_len(bytes)?;
        map(file)
    }

    fn allocate_mailbox(&self, bytes: u64) -> Result<Arc<dyn Buffer>> {
        self.allocate(bytes)
    }

    fn import(&self, key: &str) -> Result<Arc<dyn Buffer>> {
        let file = File::options().read(true).write(true).open(key);
        map(file.with_context(|| format!("cannot map a local peer's window at {key}"))?)
    }

    fn memory(&self) -> Arc<dyn Memory> {
        Arc::new(HostMemory)
    }

    unsafe fn read(&self, address: Address, into: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { HostMemory.read(address, into) }
    }

    unsafe fn write(&self, address: Address, from: *const u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { from.copy_to(address as *mut u8, bytes) };
        Ok(())
    }

    /// Its code is compiled into the executable.
    fn prepare(&self, _: Backend, _: &[DeviceCode]) -> Result<()> {
        Ok(())
    }

    unsafe fn launch(
        &self,
        kernel_comm: *const u8,
        _: Backend,
        kernel: Option<&'static Kernel>,
        program: &Program,
    ) -> Result<Vec<Outcome>> {
        let (mut outcomes, mut finished) = (vec![Outcome::default(); program.steps.len()], 0u64);
        let launch = program.launch(
            program.steps.as_ptr() as Address,
            outcomes.as_mut_ptr() as Address,
            self.notes.as_ptr() as Address,
            &raw mut finished as Address,
        );
        let run = kernel.map_or(gin_run_script_on_cpu as CpuKernel, |it| it.on_cpu);
        // SAFETY: the arrays above outlive the call, and the caller vouches for the rest.
        unsafe { run(kernel_comm.cast(), (&raw const launch).cast(), program.threads) };
        Ok(outcomes)
    }

    /// By the kernel's account.
    fn used_bytes(&self) -> Result<u64> {
        let maps = Process::myself()?.maps()?;
        let own = maps.iter().filter(|map| {
            matches!(&map.pathname, MMapPath::Path(file) if file.to_string_lossy().contains(NAME))
        });
        Ok(own.map(|map| map.address).map(|(start, end)| end - start).sum())
    }

    fn time_copy(&self, bytes: u64) -> Result<Duration> {
        let (from, mut to) = (vec![1u8; bytes as usize], vec![2u8; bytes as usize]);
        let time = |_| {
            let start = Instant::now();
            std::hint::black_box(&mut to).copy_from_slice(&from);
            start.elapsed()
        };
        Ok((0..TIMED_COPIES).map(time).fold(Duration::MAX, Duration::min))
    }
}
