//! Doorbell pages: how the adapter learns that a send ring has new entries.
//!
//! A program announces entries twice. It keeps their count in the ring's *doorbell record*, in its own
//! memory, and it *rings*: it stores the queue pair's number and that count in a register of the
//! queue pair's doorbell page. Only ringing starts anything.
//!
//! On hardware the page is the adapter's, which sees every store. Here it is ordinary memory, which a
//! GPU can be given too (see `cuda_hooks`), and the poller takes the latest store out of it. For one
//! queue pair the latest is all that counts. But where several share a page, a store may have replaced
//! another's. So when that page rings, the poller reads the others' records.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use memmap2::MmapRaw;
use parking_lot::RwLock;

use crate::verbs::mlx5::wqe::Heading;

/// Where the register is in its page.
const REGISTER_OFFSET: usize = 0x800;
/// It has two halves, which drivers use in turn.
pub const LOG_REGISTER_BYTES: u32 = 9;
const HALVES: [usize; 2] = [0, 1 << (LOG_REGISTER_BYTES - 1)];

/// Where each page starts.
static PAGES: RwLock<BTreeSet<usize>> = RwLock::new(BTreeSet::new());

pub fn is_in_page(address: usize) -> bool {
    PAGES.read().contains(&(address - address % rustix::param::page_size()))
}

/// One store to a register.
#[derive(Clone, Copy)]
pub struct Ring {
    pub pair: u32,
    /// How many blocks the queue pair's ring has ever had, in 16 bits.
    pub count: u16,
}

impl Ring {
    /// A store is the start of a control segment: that of the last entry, or an empty one that has the
    /// index of the next.
    fn of(store: u64) -> Self {
        let heading = Heading::of(store.to_ne_bytes());
        Self { pair: heading.pair, count: heading.index.wrapping_add(heading.blocks() as u16) }
    }
}

pub struct Page(MmapRaw);

impl Page {
    pub fn new() -> Result<Self> {
        let page = Self(memmap2::MmapMut::map_anon(rustix::param::page_size())?.into());
        PAGES.write().insert(page.start() as usize);
        Ok(page)
    }

    pub fn start(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    pub fn register(&self) -> *mut u8 {
        self.start().wrapping_add(REGISTER_OFFSET)
    }

    fn halves(&self) -> [&AtomicU64; 2] {
        // SAFETY: the words are aligned and in the page, which Rust reaches in no other way.
        HALVES.map(|offset| unsafe { AtomicU64::from_ptr(self.register().add(offset).cast()) })
    }

    /// No queue pair has the number 0, so no store is 0.
    pub fn has_been_rung(&self) -> bool {
        self.halves().iter().any(|half| half.load(Ordering::Relaxed) != 0)
    }

    /// The stores since the last call, as far as they are still there.
    pub fn take_rings(&self) -> impl Iterator<Item = Ring> {
        // Looking first leaves the cache line shared.
        let rung = self.halves().into_iter().filter(|half| half.load(Ordering::Relaxed) != 0);
        rung.map(|half| Ring::of(half.swap(0, Ordering::AcqRel)))
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        PAGES.write().remove(&(self.start() as usize));
    }
}
