//! Registered regions, and checked access to them.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;

use crate::core::Access;
use crate::core::location::pieces;
use crate::core::{Atomic, Key, Location, Memory, Reason, Span};

/// A protection domain. A queue pair reaches only the regions of its own.
pub type Domain = u32;

pub struct Region {
    /// Where it is in this process.
    pub start: u64,
    pub bytes: u64,
    /// The address by which requests name its first byte.
    pub base: u64,
    pub access: Access,
    pub domain: Domain,
    pub memory: Arc<dyn Memory>,
}

/// Whoever borrows it keeps every region registered.
#[derive(Default)]
pub(crate) struct Regions {
    by_key: HashMap<Key, Region>,
    /// The kinds of memory that put writes off.
    deferring: Vec<Arc<dyn Memory>>,
    /// Why writes of the engine's present turn may not have landed. A memory tells of a failure only
    /// once, to whoever happens to be calling, and does not say which writes it has lost.
    loss: Mutex<Option<String>>,
}

impl Regions {
    /// # Safety
    /// The region must stay live memory of its kind until it is removed, and writes to it must be
    /// settled before that.
    pub unsafe fn insert(&mut self, key: Key, region: Region) {
        let memory = &region.memory;
        if memory.defers() && !self.deferring.iter().any(|known| Arc::ptr_eq(known, memory)) {
            self.deferring.push(memory.clone());
        }
        self.by_key.insert(key, region);
    }

    /// With its last region, a memory is forgotten: it may be a mapping of what is about to be freed.
    pub fn remove(&mut self, key: Key) -> Option<Region> {
        let region = self.by_key.remove(&key)?;
        let is_its_memory = |memory: &Arc<dyn Memory>| Arc::ptr_eq(memory, &region.memory);
        if region.memory.defers() && !self.by_key.values().any(|it| is_its_memory(&it.memory)) {
            self.deferring.retain(|memory| !is_its_memory(memory));
        }
        Some(region)
    }

    /// Completes every write and add so far. Fails if any of this turn may have been lost.
    pub fn settle(&self) -> Result<()> {
        self.settle_all_but(None)
    }

    /// As [`Regions::settle`], after which the next turn's writes begin.
    pub fn end_writes(&self) -> Result<()> {
        self.settle().inspect_err(|_| *self.loss.lock() = None)
    }

    fn settle_all_but(&self, spared: Option<&Arc<dyn Memory>>) -> Result<()> {
        // Held throughout, so that no other thread succeeds between a failure and its record.
        let mut loss = self.loss.lock();
        let is_spared = |memory| spared.is_some_and(|spared| Arc::ptr_eq(spared, memory));
        for memory in self.deferring.iter().filter(|memory| !is_spared(memory)) {
            if let Err(error) = memory.settle() {
                loss.get_or_insert_with(|| format!("{error:#}"));
            }
        }
        loss.clone().map_or(Ok(()), |why| Err(anyhow!(why)))
    }

    /// A write that fails may take with it those that `memory` had put off.
    fn noting_loss<T>(&self, memory: &dyn Memory, result: Result<T>) -> Result<T, Reason> {
        result.map_err(|error| {
            if memory.defers() {
                self.loss.lock().get_or_insert_with(|| format!("{error:#}"));
            }
            error.into()
        })
    }

    /// The region of `at`, and where `at` is in this process.
    fn resolve(&self, at: Location, bytes: u64) -> Result<(&Region, u64), Reason> {
        let Location { key, address } = at;
        let Some(region) = self.by_key.get(&key) else { return Err(Reason::UnknownKey { key }) };
        let offset = address.wrapping_sub(region.base);
        if offset.checked_add(bytes).is_none_or(|end| end > region.bytes) {
            return Err(Reason::OutOfBounds {
                bytes,
                offset: address.abs_diff(region.base),
                is_before_start: address < region.base,
                region_bytes: region.bytes,
            });
        }
        Ok((region, region.start + offset))
    }

    /// Whether a queue pair of `domain` may have `access` to `span`.
    pub fn check(&self, span: Span, domain: Domain, access: Access) -> Result<(), Reason> {
        let ((region, address), key) = (self.resolve(span.at, span.bytes)?, span.at.key);
        if region.domain != domain {
            return Err(Reason::OtherDomain { key });
        }
        if !region.access.contains(access) {
            return Err(Reason::KeyForbids { key, access });
        }
        Ok(region.memory.check(address, span.bytes, access.intersects(!Access::REMOTE_READ))?)
    }

    pub fn check_all(&self, spans: &[Span], domain: Domain, access: Access) -> Result<(), Reason> {
        spans.iter().try_for_each(|&span| self.check(span, domain, access))
    }

    pub fn read_many(&self, reads: Vec<(Location, &mut [u8])>) -> Result<(), Reason> {
        let mut by_memory: Vec<(&Arc<dyn Memory>, Vec<_>)> = Vec::new();
        for (at, into) in reads {
            let (Region { memory, .. }, address) = self.resolve(at, into.len() as u64)?;
            match by_memory.iter_mut().find(|(known, _)| Arc::ptr_eq(known, memory)) {
                Some((_, reads)) => reads.push((address, into)),
                None => by_memory.push((memory, vec![(address, into)])),
            }
        }
        for (memory, mut reads) in by_memory {
            // SAFETY: the bounds are checked, and the borrow keeps the regions registered meanwhile.
            unsafe { memory.read_many(&mut reads) }?;
        }
        Ok(())
    }

    /// Fills `into` from `position` on of the message in `spans`.
    pub fn gather(&self, spans: &[Span], position: u64, mut into: &mut [u8]) -> Result<(), Reason> {
        let parts = pieces(spans, position, into.len());
        let reads = parts.filter_map(|(at, part)| Some((at, into.split_off_mut(..part.len())?)));
        self.read_many(reads.collect())
    }

    pub fn write(&self, at: Location, from: &[u8]) -> Result<(), Reason> {
        let (region, address) = self.resolve(at, from.len() as u64)?;
        // SAFETY: the bounds are checked, and `insert` was promised that the region lasts.
        self.noting_loss(&*region.memory, unsafe { region.memory.write(address, from) })
    }

    /// Writes `from` at `position` of the message in `spans`.
    pub fn scatter(&self, spans: &[Span], position: u64, from: &[u8]) -> Result<(), Reason> {
        pieces(spans, position, from.len()).try_for_each(|(at, part)| self.write(at, &from[part]))
    }

    pub fn add(&self, at: Location, addend: u64) -> Result<(), Reason> {
        // SAFETY: as in `write`, and the cell is aligned.
        self.on_cell(at, 8, |memory, address| unsafe { memory.add(address, addend) })
    }

    pub fn modify(&self, at: Location, atomic: Atomic) -> Result<u64, Reason> {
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
    ) -> Result<T, Reason> {
        let (Region { memory, .. }, address) = self.resolve(at, bytes)?;
        if !address.is_multiple_of(bytes) {
            return Err(Reason::Misaligned { address: at.address, alignment: bytes });
        }
        self.settle_all_but(Some(memory))?;
        self.noting_loss(&**memory, action(&**memory, address))
    }
}
