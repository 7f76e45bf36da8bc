//! Registered regions, and bounds-checked access to them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use parking_lot::RwLock;

/// A kind of memory that the NIC can reach.
pub trait Memory: Send + Sync {
    /// # Safety
    /// `into.len()` bytes at `address` must be live memory of this kind.
    unsafe fn read(&self, address: u64, into: &mut [u8]) -> Result<()>;

    /// # Safety
    /// `from.len()` bytes at `address` must be live memory of this kind.
    unsafe fn write(&self, address: u64, from: &[u8]) -> Result<()>;

    /// Adds to a 64-bit cell, after every earlier write and atomically among this process's adds.
    ///
    /// # Safety
    /// `address` must be an aligned, live cell of this kind of memory.
    unsafe fn add(&self, address: u64, addend: u64) -> Result<()>;
}

pub struct HostMemory;

impl Memory for HostMemory {
    unsafe fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        // SAFETY: the caller vouches for the source, and `into` is a separate Rust buffer.
        unsafe { into.as_mut_ptr().copy_from_nonoverlapping(address as *const u8, into.len()) };
        Ok(())
    }

    unsafe fn write(&self, address: u64, from: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the destination, and `from` is a separate Rust buffer.
        unsafe { from.as_ptr().copy_to_nonoverlapping(address as *mut u8, from.len()) };
        Ok(())
    }

    unsafe fn add(&self, address: u64, addend: u64) -> Result<()> {
        // SAFETY: the caller vouches for the cell's alignment and life.
        unsafe { AtomicU64::from_ptr(address as *mut u64) }.fetch_add(addend, Ordering::AcqRel);
        Ok(())
    }
}

/// Ranks register in the same order, so a region has the same id on each.
pub type RegionId = u32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub region: RegionId,
    pub offset: u64,
}

impl Location {
    pub(crate) fn advanced(self, bytes: u64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }
}

struct Region {
    address: u64,
    bytes: u64,
    memory: Arc<dyn Memory>,
}

#[derive(Default)]
struct Table {
    regions: HashMap<RegionId, Region>,
    last_id: RegionId,
}

#[derive(Default)]
pub(crate) struct Regions(RwLock<Table>);

impl Regions {
    /// # Safety
    /// The range must stay live memory of `memory`'s kind until it is removed.
    pub unsafe fn insert(&self, address: u64, bytes: u64, memory: Arc<dyn Memory>) -> RegionId {
        let mut table = self.0.write();
        table.last_id += 1;
        let id = table.last_id;
        table.regions.insert(id, Region { address, bytes, memory });
        id
    }

    /// Waits for accesses under way, and says whether the region was there.
    pub fn remove(&self, id: RegionId) -> bool {
        self.0.write().regions.remove(&id).is_some()
    }

    fn access(
        &self,
        at: Location,
        bytes: u64,
        action: impl FnOnce(&dyn Memory, u64) -> Result<()>,
    ) -> Result<()> {
        let Location { region: id, offset } = at;
        let table = self.0.read();
        let region =
            table.regions.get(&id).with_context(|| format!("region {id} is not registered"))?;
        ensure!(
            offset.checked_add(bytes).is_some_and(|end| end <= region.bytes),
            "{bytes} bytes at offset {offset:#x} are out of bounds in a region of {} bytes",
            region.bytes
        );
        action(&*region.memory, region.address + offset)
    }

    pub fn check(&self, at: Location, bytes: u64) -> Result<()> {
        self.access(at, bytes, |_, _| Ok(()))
    }

    pub fn read(&self, at: Location, into: &mut [u8]) -> Result<()> {
        // SAFETY: `access` checked the bounds and keeps the region registered meanwhile.
        self.access(at, into.len() as u64, |memory, address| unsafe { memory.read(address, into) })
    }

    pub fn write(&self, at: Location, from: &[u8]) -> Result<()> {
        // SAFETY: as in `read`.
        self.access(at, from.len() as u64, |memory, address| unsafe { memory.write(address, from) })
    }

    pub fn add(&self, at: Location, addend: u64) -> Result<()> {
        self.access(at, 8, |memory, address| {
            ensure!(address % 8 == 0, "offset {:#x} is not aligned to 8 bytes", at.offset);
            // SAFETY: as in `read`, and the cell is aligned.
            unsafe { memory.add(address, addend) }
        })
    }
}
