//! A GPU's memory as the soft NIC reaches it.

use std::sync::Arc;

use anyhow::Result;
use gin_nic::core::{Atomic, Memory};
use parking_lot::Mutex;

use crate::Driver;
use crate::staging::{Cell, Staging};

pub struct Copier {
    staging: Mutex<Staging>,
    driver: Arc<dyn Driver>,
}

impl Copier {
    pub fn new(driver: Arc<dyn Driver>) -> Result<Self> {
        Ok(Self { staging: Mutex::new(Staging::new(&driver)?), driver })
    }

    /// As [`Memory::write`], for structs with padding.
    ///
    /// # Safety
    /// `bytes` bytes at `from` must be readable, and as many at `address` live until settled.
    pub(crate) unsafe fn write_raw(
        &self,
        address: u64,
        from: *const u8,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.staging.lock().upload(address, from, bytes) }
    }
}

/// Adds and atomics are a read and a write under the lock, which suffices because only the NIC
/// changes such cells. The stream keeps them behind the writes.
impl Memory for Copier {
    unsafe fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.read_many(&mut [(address, into)]) }
    }

    unsafe fn read_many(&self, reads: &mut [(u64, &mut [u8])]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.staging.lock().download(reads) }
    }

    unsafe fn write(&self, address: u64, from: &[u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.write_raw(address, from.as_ptr(), from.len()) }
    }

    unsafe fn add(&self, address: u64, addend: u64) -> Result<()> {
        let adds = &mut self.staging.lock().adds;
        match adds.iter_mut().find(|(cell, _)| *cell == address) {
            Some((_, sum)) => *sum = sum.wrapping_add(addend),
            None => adds.push((address, addend)),
        }
        Ok(())
    }

    unsafe fn modify(&self, address: u64, atomic: Atomic) -> Result<u64> {
        let (mut staging, bytes) = (self.staging.lock(), atomic.bytes());
        let old = match &staging.cell {
            Some(cell) if (cell.address, cell.bytes) == (address, bytes) => cell.value,
            _ => {
                let mut word = [0; 8];
                // SAFETY: the caller's promise.
                unsafe { staging.download(&mut [(address, &mut word[..bytes])]) }?;
                u64::from_le_bytes(word)
            }
        };
        staging.cell = Some(Cell { address, bytes, value: atomic.applied_to(old) });
        Ok(old)
    }

    fn takes_pins(&self) -> bool {
        true
    }

    unsafe fn pin(&self, address: u64, bytes: usize) {
        // SAFETY: the caller's promise. Memory that cannot be pinned is staged like any other.
        if unsafe { self.driver.pin(address, bytes) }.is_ok() {
            self.staging.lock().pinned.push(address..address + bytes as u64);
        }
    }

    fn unpin(&self, address: u64) {
        let mut staging = self.staging.lock();
        let Some(index) = staging.pinned.iter().position(|range| range.start == address) else {
            return;
        };
        staging.pinned.swap_remove(index);
        // An error in a copy shows again at the next one.
        let _ = staging.drain();
        drop(staging);
        self.driver.unpin(address);
    }

    fn defers(&self) -> bool {
        true
    }

    fn settle(&self) -> Result<()> {
        let mut staging = self.staging.lock();
        staging.write_back()?;
        for (address, sum) in std::mem::take(&mut staging.adds) {
            // SAFETY: the callers of `add` promised that these cells live until now.
            unsafe { staging.add(address, sum) }?;
        }
        staging.drain()
    }
}
