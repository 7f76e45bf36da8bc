//! A GPU that works. Its memory has addresses that the CPU cannot read, and a second view that it can.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use anyhow::Result;
use gin_nic::core::{Atomic, HostMemory, Memory as Reach};
use parking_lot::Mutex;

use super::memory::{ALL_ACCESS, Buffer, Memory};
use super::{Rig, broken_gpu};

#[derive(Clone, Copy)]
pub struct Allocation {
    /// Only its addresses can be used.
    pub device: Memory,
    /// What a kernel would see.
    pub view: Memory,
}

/// Whoever locks this holds up every read, as a driver does while it waits for a kernel.
pub static DRIVER: Mutex<()> = Mutex::new(());
/// How many reads have begun.
pub static READS: AtomicUsize = AtomicUsize::new(0);

static ALLOCATIONS: Mutex<Vec<Allocation>> = Mutex::new(Vec::new());

impl Allocation {
    pub fn new(bytes: usize) -> Self {
        let allocation = Self { device: Memory::new(bytes), view: Memory::new(bytes) };
        // SAFETY: the pages are this memory's alone, and nothing reads or writes them.
        let status = unsafe { libc::mprotect(allocation.device.pointer(), bytes, libc::PROT_NONE) };
        assert_eq!(status, 0);
        ALLOCATIONS.lock().push(allocation);
        allocation
    }

    fn viewed(&self, address: u64) -> u64 {
        address - self.device.pointer() as u64 + self.view.pointer() as u64
    }
}

impl Rig {
    pub fn gpu_buffer(&self, bytes: usize) -> Buffer {
        let Allocation { device, view } = Allocation::new(bytes);
        Buffer { memory: view, ..self.register(self.pd, device, ALL_ACCESS).unwrap() }
    }
}

pub fn holding(address: u64) -> Result<Arc<dyn Reach>> {
    let holds = |it: &Allocation| {
        address.wrapping_sub(it.device.pointer() as u64) < it.device.size() as u64
    };
    match ALLOCATIONS.lock().iter().copied().find(holds) {
        Some(allocation) => Ok(Arc::new(allocation)),
        None => broken_gpu::holding(address),
    }
}

impl Reach for Allocation {
    unsafe fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        READS.fetch_add(1, SeqCst);
        drop(DRIVER.lock());
        // SAFETY: the caller's promise holds for the view, which is as long. Likewise below.
        unsafe { HostMemory.read(self.viewed(address), into) }
    }

    unsafe fn write(&self, address: u64, from: &[u8]) -> Result<()> {
        // SAFETY: as above.
        unsafe { HostMemory.write(self.viewed(address), from) }
    }

    unsafe fn add(&self, address: u64, addend: u64) -> Result<()> {
        // SAFETY: as above.
        unsafe { HostMemory.add(self.viewed(address), addend) }
    }

    unsafe fn modify(&self, address: u64, atomic: Atomic) -> Result<u64> {
        // SAFETY: as above.
        unsafe { HostMemory.modify(self.viewed(address), atomic) }
    }

    fn defers(&self) -> bool {
        true
    }
}
