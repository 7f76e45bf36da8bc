//! Registered regions, and bounds-checked access to them.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::RwLock;

use crate::arena::Arena;
use crate::{Atomic, Location, Memory, RegionId};

struct Region {
    address: u64,
    bytes: u64,
    memory: Arc<dyn Memory>,
}

#[derive(Default)]
struct Table {
    regions: HashMap<RegionId, Region>,
    last_id: RegionId,
    /// The kinds of memory that put writes off. Each has been offered the arenas.
    kinds: Vec<Arc<dyn Memory>>,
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
}

pub(crate) struct Regions {
    table: RwLock<Table>,
    arenas: Vec<Arc<Arena>>,
}

impl Drop for Regions {
    fn drop(&mut self) {
        for memory in &self.table.get_mut().kinds {
            self.arenas.iter().for_each(|arena| memory.unpin(arena.pool().0));
        }
    }
}

impl Regions {
    pub fn new(arenas: Vec<Arc<Arena>>) -> Self {
        Self { table: RwLock::default(), arenas }
    }

    /// # Safety
    /// The range must stay live memory of `memory`'s kind until it is removed.
    pub unsafe fn insert(&self, address: u64, bytes: u64, memory: Arc<dyn Memory>) -> RegionId {
        let mut table = self.table.write();
        // Pinning can wait for a running kernel, so it cannot be left until the first put.
        if memory.defers() && !table.kinds.iter().any(|known| Arc::ptr_eq(known, &memory)) {
            for (address, bytes) in self.arenas.iter().map(|arena| arena.pool()) {
                // SAFETY: a pool is whole pages, and `drop` unpins it while it is still mapped.
                unsafe { memory.pin(address, bytes) };
            }
            table.kinds.push(memory.clone());
        }
        table.last_id += 1;
        let id = table.last_id;
        table.regions.insert(id, Region { address, bytes, memory });
        id
    }

    /// Waits for accesses under way, and says whether the region was there.
    pub fn remove(&self, id: RegionId) -> Result<bool> {
        let removed = self.table.write().regions.remove(&id);
        removed.map_or(Ok(false), |region| region.memory.settle().map(|()| true))
    }

    /// Completes every write and add so far.
    pub fn settle(&self) -> Result<()> {
        self.table.read().kinds.iter().try_for_each(|memory| memory.settle())
    }

    fn access(
        &self,
        at: Location,
        bytes: u64,
        action: impl FnOnce(&dyn Memory, u64) -> Result<()>,
    ) -> Result<()> {
        let table = self.table.read();
        let (memory, address) = table.resolve(at, bytes)?;
        action(&**memory, address)
    }

    pub fn check(&self, at: Location, bytes: u64) -> Result<()> {
        self.access(at, bytes, |_, _| Ok(()))
    }

    pub fn read_many(&self, reads: Vec<(Location, &mut [u8])>) -> Result<()> {
        let table = self.table.read();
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
        // SAFETY: as in `write`, and the cell is aligned.
        self.on_cell(at, 8, |memory, address| unsafe { memory.add(address, addend) })
    }

    pub fn modify(&self, at: Location, atomic: Atomic) -> Result<u64> {
        let bytes = atomic.bytes() as u64;
        // SAFETY: as in `write`, and the cell is aligned.
        self.on_cell(at, bytes, |memory, address| unsafe { memory.modify(address, atomic) })
    }

    /// A cell may announce data, so what other kinds of memory have put off is completed first.
    fn on_cell<T>(
        &self,
        at: Location,
        bytes: u64,
        action: impl FnOnce(&dyn Memory, u64) -> Result<T>,
    ) -> Result<T> {
        let table = self.table.read();
        let (memory, address) = table.resolve(at, bytes)?;
        ensure!(address % bytes == 0, "offset {:#x} is not aligned to {bytes} bytes", at.offset);
        let mut others = table.kinds.iter().filter(|other| !Arc::ptr_eq(other, memory));
        others.try_for_each(|other| other.settle())?;
        action(&**memory, address)
    }
}
