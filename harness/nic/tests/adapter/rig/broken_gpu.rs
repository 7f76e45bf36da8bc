//! A GPU whose copies fail when they are waited for.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use anyhow::{Result, bail, ensure};
use gin_nic::core::Atomic;

use super::memory::Memory;

/// Its one allocation. The CPU cannot read that, which is how the adapter knows a GPU's memory.
pub static ALLOCATION: LazyLock<Memory> = LazyLock::new(|| {
    let memory = Memory::new(8);
    // SAFETY: the page is this memory's alone, and nothing reads or writes it.
    assert_eq!(unsafe { libc::mprotect(memory.pointer(), memory.size(), libc::PROT_NONE) }, 0);
    memory
});

pub fn holding(address: u64) -> Result<Arc<dyn gin_nic::core::Memory>> {
    ensure!(address == ALLOCATION.pointer() as u64, "there is no GPU");
    Ok(Arc::new(Copies::default()))
}

#[derive(Default)]
struct Copies {
    are_queued: AtomicBool,
}

impl gin_nic::core::Memory for Copies {
    unsafe fn read(&self, _: u64, _: &mut [u8]) -> Result<()> {
        bail!("the copy failed")
    }

    unsafe fn write(&self, _: u64, _: &[u8]) -> Result<()> {
        self.are_queued.store(true, SeqCst);
        Ok(())
    }

    unsafe fn add(&self, _: u64, _: u64) -> Result<()> {
        bail!("the copy failed")
    }

    unsafe fn modify(&self, _: u64, _: Atomic) -> Result<u64> {
        bail!("the copy failed")
    }

    fn defers(&self) -> bool {
        true
    }

    fn settle(&self) -> Result<()> {
        ensure!(!self.are_queued.swap(false, SeqCst), "the copy failed");
        Ok(())
    }
}
