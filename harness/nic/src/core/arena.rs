//! The memory that an adapter shares with its peers on the same host: staging slots for its large
//! puts, and a pair of rings for each connection that it makes.
//!
//! Both sides pin the slots. The receiver's GPU reads one while the sender's fills the next, and no
//! CPU copies them.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use anyhow::{Result, ensure};
use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::core::rings::Rings;
use crate::core::wire::{SLOT_BYTES, SLOTS};

const POOL_BYTES: usize = SLOTS as usize * SLOT_BYTES;
/// The cookie has the page after the slots.
const RINGS_START: usize = POOL_BYTES + 4096;

/// How a peer finds an arena.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ArenaKey {
    pub process: u32,
    /// The owner's descriptor of it.
    pub descriptor: u32,
    /// Proves it the right one, and is never 0.
    pub cookie: u64,
}

pub(crate) struct Arena {
    map: MmapRaw,
    /// Only the owner keeps it open.
    file: Option<File>,
    /// A bit for each slot, which only the owner hands out.
    slots_taken: AtomicU32,
}

impl Arena {
    pub fn new(connections: usize) -> Result<Self> {
        let file = File::from(memfd_create("gin-tests-nic", MemfdFlags::CLOEXEC)?);
        file.set_len((RINGS_START + connections * size_of::<Rings>()) as u64)?;
        let arena = Self { map: MmapRaw::map_raw(&file)?, file: Some(file), slots_taken: 0.into() };
        arena.cookie().store(fastrand::u64(1..), Ordering::Release);
        Ok(arena)
    }

    /// Fails if the owner is in another container, or belongs to another user.
    pub fn open(ArenaKey { process, descriptor, cookie }: ArenaKey) -> Result<Self> {
        let path = format!("/proc/{process}/fd/{descriptor}");
        ensure!(std::fs::read_link(&path)?.to_string_lossy().contains("gin-tests-nic"), "no arena");
        let map = MmapRaw::map_raw(&File::options().read(true).write(true).open(path)?)?;
        ensure!(map.len() >= RINGS_START, "too small for an arena");
        let arena = Self { map, file: None, slots_taken: u32::MAX.into() };
        ensure!(arena.cookie().load(Ordering::Acquire) == cookie, "another arena");
        Ok(arena)
    }

    pub fn key(&self) -> ArenaKey {
        ArenaKey {
            process: std::process::id(),
            descriptor: self.file.as_ref().map_or(0, |file| file.as_raw_fd() as u32),
            cookie: self.cookie().load(Ordering::Relaxed),
        }
    }

    fn cookie(&self) -> &AtomicU64 {
        // SAFETY: the word is aligned, and inside the mapping, as both constructors make sure.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(POOL_BYTES).cast()) }
    }

    pub fn rings(&self, connection: usize) -> Option<&Rings> {
        let start = RINGS_START + connection * size_of::<Rings>();
        // SAFETY: they are aligned and inside the mapping, and `Rings` allows any bits and a
        // concurrent writer.
        (start + size_of::<Rings>() <= self.map.len())
            .then(|| unsafe { &*self.map.as_ptr().add(start).cast() })
    }

    /// The address and length of all the slots.
    pub fn pool(&self) -> (u64, usize) {
        (self.map.as_ptr() as u64, POOL_BYTES)
    }

    /// The first `bytes` bytes of a slot. They are the owner's until it has sent the frame that
    /// names them, and then the receiver's until it has answered.
    pub fn slot(&self, index: u8, bytes: usize) -> *mut [u8] {
        assert!(index < SLOTS && bytes <= SLOT_BYTES);
        let start = self.map.as_mut_ptr().wrapping_add(usize::from(index) * SLOT_BYTES);
        std::ptr::slice_from_raw_parts_mut(start, bytes)
    }

    pub fn take_slot(self: &Arc<Self>) -> Option<Slot> {
        let index = self.slots_taken.load(Ordering::Relaxed).trailing_ones() as u8;
        (index < SLOTS).then(|| {
            self.slots_taken.fetch_or(1 << index, Ordering::Relaxed);
            Slot { arena: self.clone(), index }
        })
    }
}

/// A slot of this adapter's arena, which only its thread takes.
pub(crate) struct Slot {
    arena: Arc<Arena>,
    pub index: u8,
}

impl Slot {
    pub fn bytes(&mut self, count: usize) -> &mut [u8] {
        // SAFETY: the slot is this value's alone, and no frame names it yet.
        unsafe { &mut *self.arena.slot(self.index, count) }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.arena.slots_taken.fetch_and(!(1 << self.index), Ordering::Relaxed);
    }
}
