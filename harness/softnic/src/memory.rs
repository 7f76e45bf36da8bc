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

    /// Several reads, which may cost no more than one.
    ///
    /// # Safety
    /// As for [`Memory::read`], for each.
    unsafe fn read_many(&self, reads: &mut [(u64, &mut [u8])]) -> Result<()> {
        // SAFETY: the caller's promise.
        reads.iter_mut().try_for_each(|(address, into)| unsafe { self.read(*address, into) })
    }

    /// # Safety
    /// `from.len()` bytes at `address` must be memory of this kind, live until it is settled.
    unsafe fn write(&self, address: u64, from: &[u8]) -> Result<()>;

    /// Adds to a 64-bit cell, after every earlier write and atomically among this process's adds.
    ///
    /// # Safety
    /// `address` must be an aligned cell of this kind of memory, live until it is settled.
    unsafe fn add(&self, address: u64, addend: u64) -> Result<()>;

    /// Writes and adds may be put off until this is called.
    fn settle(&self) -> Result<()> {
        Ok(())
    }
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

impl Table {
    /// The region's memory, and the address of `at` in it.
    fn resolve(&self, at: Location, bytes: u64) -> Result<(&Arc<dyn Memory>, u64)> {
        let Location { region: id, offset } = at;
        let region =
            self.regions.get(&id).with_context(|| format!("region {id} is not registered"))?;
        ensure!(
            offset.checked_add(bytes).is_some_and(|end| end <= region.bytes),
            "{bytes} bytes at offset {offset:#x} are out of bounds in a region of {} bytes",
            region.bytes
        );
        Ok((&region.memory, region.address + offset))
    }

    fn kinds(&self) -> Vec<&Arc<dyn Memory>> {
        let mut kinds: Vec<_> = self.regions.values().map(|region| &region.memory).collect();
        kinds.sort_by_key(|memory| Arc::as_ptr(memory).cast::<()>());
        kinds.dedup_by(|a, b| Arc::ptr_eq(a, b));
        kinds
    }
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
    pub fn remove(&self, id: RegionId) -> Result<bool> {
        let removed = self.0.write().regions.remove(&id);
        removed.map_or(Ok(false), |region| region.memory.settle().map(|()| true))
    }

    /// Completes every write and add so far.
    pub fn settle(&self) -> Result<()> {
        self.0.read().kinds().iter().try_for_each(|memory| memory.settle())
    }

    fn access(
        &self,
        at: Location,
        bytes: u64,
        action: impl FnOnce(&dyn Memory, u64) -> Result<()>,
    ) -> Result<()> {
        let table = self.0.read();
        let (memory, address) = table.resolve(at, bytes)?;
        action(&**memory, address)
    }

    pub fn check(&self, at: Location, bytes: u64) -> Result<()> {
        self.access(at, bytes, |_, _| Ok(()))
    }

    pub fn read_many(&self, reads: Vec<(Location, &mut [u8])>) -> Result<()> {
        let table = self.0.read();
        let mut by_memory: Vec<(&Arc<dyn Memory>, Vec<_>)> = Vec::new();
        for (at, into) in reads {
            let (memory, address) = table.resolve(at, into.len() as u64)?;
            match by_memory.iter_mut().find(|(known, _)| Arc::ptr_eq(known, memory)) {
                Some((_, reads)) => reads.push((address, into)),
                None => by_memory.push((memory, vec![(address, into)])),
            }
        }
        // SAFETY: the bounds are checked, and the lock keeps the regions registered meanwhile.
        by_memory.iter_mut().try_for_each(|(memory, reads)| unsafe { memory.read_many(reads) })
    }

    pub fn write(&self, at: Location, from: &[u8]) -> Result<()> {
        // SAFETY: `access` checked the bounds, and `remove` settles before the memory goes.
        self.access(at, from.len() as u64, |memory, address| unsafe { memory.write(address, from) })
    }

    pub fn add(&self, at: Location, addend: u64) -> Result<()> {
        self.access(at, 8, |memory, address| {
            ensure!(address % 8 == 0, "offset {:#x} is not aligned to 8 bytes", at.offset);
            // SAFETY: as in `write`, and the cell is aligned.
            unsafe { memory.add(address, addend) }
        })
    }
}
