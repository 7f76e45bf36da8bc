//! The job's clock: a counter on a page that `check`, the program's processes and their GPU share.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use memmap2::MmapRaw;

use crate::check::event::Epoch;

pub struct Clock(MmapRaw);

impl Clock {
    /// The size of its page.
    pub fn bytes() -> usize {
        rustix::param::page_size()
    }

    /// Maps the clock in the file at `path`. In a new file it starts at 0.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        file.set_len(Self::bytes() as u64)?;
        Ok(Self(MmapRaw::map_raw(&file)?))
    }

    /// The counter, at the start of the page.
    pub fn address(&self) -> *mut u64 {
        self.0.as_mut_ptr().cast()
    }

    fn counter(&self) -> &AtomicU64 {
        // SAFETY: the page is mapped for as long as `self` lives, and is only reached atomically.
        unsafe { AtomicU64::from_ptr(self.address()) }
    }

    pub fn now(&self) -> Epoch {
        self.counter().load(Ordering::SeqCst)
    }

    /// Starts an epoch that is later than every reading so far, and gives it.
    pub fn advance(&self) -> Epoch {
        self.counter().fetch_add(1, Ordering::SeqCst) + 1
    }
}
