//! What the program has done to each page of each region since it registered it.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
// Those of `parking_lot` may allocate when they wait.
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use anyhow::{Result, bail};

use crate::verbs::host_memory::probe::{self, Mapping, page_bytes, pages_around};

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub struct Mark: u8 {
        /// A call that may take it away is under way.
        const LEAVING = 1;
        const GONE = 2;
        const UNREADABLE = 4;
        const UNWRITABLE = 8;
        /// The allocator has it back. It may hand it out again, which caches of regions rely on, or
        /// unmap it unseen.
        const FREED = 16;
    }
}

impl Mark {
    pub fn forbidding(is_readable: bool, is_writable: bool) -> Self {
        let mut mark = Self::empty();
        mark.set(Self::UNREADABLE, !is_readable);
        mark.set(Self::UNWRITABLE, !is_writable);
        mark
    }

    pub fn protect(&mut self, forbidden: Self) {
        *self = self.difference(Self::UNREADABLE | Self::UNWRITABLE) | forbidden;
    }
}

static WATCHED: RwLock<Vec<Arc<Pages>>> = RwLock::new(Vec::new());
static REGIONS_MADE: AtomicU64 = AtomicU64::new(0);

fn read<T>(lock: &RwLock<T>) -> RwLockReadGuard<'_, T> {
    lock.read().unwrap_or_else(PoisonError::into_inner)
}

fn write<T>(lock: &RwLock<T>) -> RwLockWriteGuard<'_, T> {
    lock.write().unwrap_or_else(PoisonError::into_inner)
}

/// The regions that there were when a call began. Before it returns, another thread may already
/// have registered new pages at the addresses that it has set free.
#[derive(Clone, Copy)]
pub struct Regions {
    made: u64,
}

impl Regions {
    pub fn now() -> Self {
        Self { made: REGIONS_MADE.load(SeqCst) }
    }

    pub fn overlap(self, range: &Range<u64>) -> bool {
        let overlaps = |it: &Pages| it.range.start < range.end && range.start < it.range.end;
        read(&WATCHED).iter().any(|pages| pages.serial < self.made && overlaps(pages))
    }

    /// Calls `change` with the address and mark of each page in `range`, and says whether there was any.
    pub fn mark(self, range: Range<u64>, change: impl Fn(u64, &mut Mark)) -> bool {
        if range.is_empty() {
            return false;
        }
        let mut is_any = false;
        for pages in read(&WATCHED).iter().filter(|pages| pages.serial < self.made) {
            let common = range.start.max(pages.range.start)..range.end.min(pages.range.end);
            if !common.is_empty() {
                is_any = true;
                pages.change(&mut write(&pages.marks), common, &change);
            }
        }
        is_any
    }

    /// As much as is registered of the shared mapping that begins at `origin`.
    pub fn shared_at(self, origin: u64) -> Range<u64> {
        let watched = read(&WATCHED);
        let mappings = watched.iter().flat_map(|pages| &pages.mappings);
        let parts = mappings.filter(|it| it.backing.as_ref().is_some_and(|it| it.origin == origin));
        origin..parts.map(|it| it.range.end).max().unwrap_or(origin)
    }
}

struct Marks {
    by_page: Box<[Mark]>,
    /// How often they have been changed, which for most regions is never.
    changes: u64,
}

/// The pages of one region.
pub struct Pages {
    range: Range<u64>,
    serial: u64,
    /// As they were at registration.
    mappings: Vec<Mapping>,
    marks: RwLock<Marks>,
}

impl Pages {
    pub fn watch(range: Range<u64>, mappings: Vec<Mapping>) -> Arc<Self> {
        let range = pages_around(range);
        let by_page = vec![Mark::empty(); ((range.end - range.start) / page_bytes()) as usize];
        let marks = RwLock::new(Marks { by_page: by_page.into(), changes: 0 });
        let pages =
            Arc::new(Self { range, serial: REGIONS_MADE.fetch_add(1, SeqCst), mappings, marks });
        // The list must not grow under its lock, so it moves into one that was made outside.
        let mut larger = Vec::new();
        loop {
            let mut watched = write(&WATCHED);
            if larger.capacity() > watched.len() {
                larger.append(&mut watched);
                std::mem::swap(&mut larger, &mut watched);
            }
            let count = watched.len();
            if count < watched.capacity() {
                watched.push(pages.clone());
                return pages;
            }
            drop(watched);
            larger = Vec::with_capacity(2 * count + 1);
        }
    }

    /// The caller's `Arc` keeps it from being freed under the lock.
    pub fn unwatch(self: &Arc<Self>) {
        let mut watched = write(&WATCHED);
        if let Some(index) = watched.iter().rposition(|it| Arc::ptr_eq(it, self)) {
            watched.swap_remove(index);
        }
    }

    fn indices(&self, range: Range<u64>) -> Range<usize> {
        let Range { start, end } = pages_around(range);
        let index = |at: u64| {
            (at.clamp(self.range.start, self.range.end) - self.range.start) / page_bytes()
        };
        index(start) as usize..index(end) as usize
    }

    fn address_of(&self, index: usize) -> u64 {
        self.range.start + index as u64 * page_bytes()
    }

    fn change(&self, marks: &mut Marks, range: Range<u64>, change: impl Fn(u64, &mut Mark)) {
        marks.changes += 1;
        self.indices(range).for_each(|it| change(self.address_of(it), &mut marks.by_page[it]));
    }

    /// Runs `copy`, which must not allocate, if those bytes are still the program's to reach.
    pub fn access<T>(
        &self,
        address: u64,
        bytes: u64,
        writes: bool,
        copy: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let range = address..address.saturating_add(bytes);
        loop {
            let marks = read(&self.marks);
            let Some((page, mark)) = self.obstacle(&marks, range.clone(), writes) else {
                return copy();
            };
            let changes = marks.changes;
            drop(marks);
            if mark.contains(Mark::GONE) && self.restore(page, changes) {
                continue;
            }
            let done = if mark.intersects(Mark::GONE | Mark::LEAVING) {
                "unmapped or replaced"
            } else if mark.contains(Mark::UNREADABLE) {
                "made unreadable"
            } else {
                "made read-only"
            };
            bail!("the page at {page:#x} was {done} while it was registered");
        }
    }

    /// The first page that forbids the access, and its mark.
    fn obstacle(&self, marks: &Marks, range: Range<u64>, writes: bool) -> Option<(u64, Mark)> {
        if marks.changes == 0 {
            return None;
        }
        let forbidding = Mark::LEAVING | Mark::GONE | Mark::forbidding(false, !writes);
        let pages = self.indices(range.clone()).map(|it| (self.address_of(it), marks.by_page[it]));
        let is_freed = pages.clone().any(|(_, mark)| mark.contains(Mark::FREED));
        let hole = || is_freed.then(|| probe::first_unmapped(range)).flatten();
        let marked = pages.clone().find(|(_, mark)| mark.intersects(forbidding));
        marked.or_else(|| Some((hole()?, Mark::LEAVING)))
    }

    /// Takes back pages if the same shared ones are mapped at `page` again, as hardware would never
    /// have noticed. Says whether the access is worth another try.
    fn restore(&self, page: u64, changes: u64) -> bool {
        let holds_page = |it: &&Mapping| pages_around(it.range.clone()).contains(&page);
        let Some(old) = self.mappings.iter().find(holds_page).filter(|it| it.backing.is_some())
        else {
            return false;
        };
        let now = probe::mappings(old.range.clone());
        let Some(new) = now.iter().find(holds_page).filter(|it| it.backing == old.backing) else {
            return false;
        };
        let mut marks = write(&self.marks);
        if marks.changes == changes {
            self.change(&mut marks, new.range.clone(), |_, mark| {
                mark.remove(Mark::GONE);
                mark.protect(Mark::forbidding(new.is_readable, new.is_writable));
            });
        }
        true
    }
}
