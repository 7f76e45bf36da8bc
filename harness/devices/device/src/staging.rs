//! Copies to and from GPU memory that go on while a kernel spins.
//!
//! They use a non-blocking stream and a pinned buffer made in advance, because allocating either
//! can wait for the very kernel that is waiting for the copy.
//!
//! Where processes take turns on a GPU, a plain small copy to it lasts until this one's next turn.
//! Reads, large copies, words and rows go to a copy engine, which does not wait for one.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::held::Held;
use crate::{Buffer, Driver, Stream};

const STAGING_BYTES: usize = 4 << 20;
/// From this size on, a plain copy goes to a copy engine.
const LARGE_BYTES: usize = 32 << 10;
/// Rows with nothing between them might be taken for one.
const ROW_GAP: usize = 8;
/// Stands where a cell is about to be read to. A cell that does hold it is only slower to read.
const UNREAD: u64 = 0xD1B5_4A32_D192_ED03;
const WATCH_LIMIT: Duration = Duration::from_micros(50);

/// A cell that atomics have changed, and that has not been written back.
pub(crate) struct Cell {
    pub address: u64,
    pub bytes: usize,
    pub value: u64,
}

pub(crate) struct Staging {
    stream: Box<dyn Stream>,
    buffer: Held,
    /// How much of the buffer belongs to copies that have not been waited for.
    used: usize,
    busy: bool,
    /// Host memory that needs no staging.
    pub pinned: Vec<Range<u64>>,
    /// The sum still to be added at each address.
    pub adds: Vec<(u64, u64)>,
    pub cell: Option<Cell>,
}

impl Staging {
    pub fn new(driver: &Arc<dyn Driver>) -> Result<Self> {
        Ok(Self {
            stream: driver.stream()?,
            buffer: Held::pinned(driver, STAGING_BYTES as u64)?,
            used: 0,
            busy: false,
            pinned: Vec::new(),
            adds: Vec::new(),
            cell: None,
        })
    }

    pub fn drain(&mut self) -> Result<()> {
        self.used = 0;
        if std::mem::take(&mut self.busy) { self.stream.synchronize() } else { Ok(()) }
    }

    fn is_pinned(&self, start: *const u8, bytes: usize) -> bool {
        let start = start as u64;
        self.pinned.iter().any(|range| range.start <= start && start + bytes as u64 <= range.end)
    }

    /// A part of the buffer, aligned to 8 bytes, that no copy is using.
    fn reserve(&mut self, bytes: usize) -> Result<*mut u8> {
        let bytes = bytes.next_multiple_of(8);
        if self.used + bytes > STAGING_BYTES {
            self.drain()?;
        }
        self.used += bytes;
        Ok((self.buffer.address() as *mut u8).wrapping_add(self.used - bytes))
    }

    /// # Safety
    /// As for [`Stream::copy`].
    unsafe fn copy(&mut self, to: u64, from: u64, bytes: usize) -> Result<()> {
        self.busy = true;
        // SAFETY: the caller's promise.
        unsafe { self.stream.copy(to, from, bytes) }
    }

    /// # Safety
    /// `bytes` bytes at `from` must be readable, and as many at `address` must be device memory
    /// that lives until the next drain.
    pub unsafe fn upload(&mut self, address: u64, from: *const u8, bytes: usize) -> Result<()> {
        self.write_back()?;
        if (2..LARGE_BYTES).contains(&bytes) {
            // SAFETY: the caller's promise.
            return unsafe { self.upload_small(address, from, bytes) };
        }
        if self.is_pinned(from, bytes) {
            // SAFETY: the caller's ranges; whoever pinned the source keeps it until it is settled.
            return unsafe { self.copy(address, from as u64, bytes) };
        }
        for done in (0..bytes).step_by(STAGING_BYTES) {
            let count = STAGING_BYTES.min(bytes - done);
            let staged = self.reserve(count)?;
            // SAFETY: part of the caller's ranges, and of the buffer that was just reserved.
            unsafe {
                staged.copy_from_nonoverlapping(from.add(done), count);
                self.copy(address + done as u64, staged as u64, count)?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for `upload`, of at least 2 bytes.
    unsafe fn upload_small(&mut self, address: u64, from: *const u8, bytes: usize) -> Result<()> {
        let (width, staged) = (bytes / 2, self.reserve(bytes + ROW_GAP)?);
        self.busy = true;
        // SAFETY: parts of the caller's ranges, and of the buffer that was just reserved.
        unsafe {
            if matches!(bytes, 4 | 8) && address.is_multiple_of(bytes as u64) {
                staged.copy_from_nonoverlapping(from, bytes);
                return self.stream.copy_word(address, staged as u64, bytes);
            }
            staged.copy_from_nonoverlapping(from, width);
            staged.add(width + ROW_GAP).copy_from_nonoverlapping(from.add(width), width);
            self.stream.copy_rows(address, staged as u64, width, width + ROW_GAP)?;
            if bytes % 2 == 1 {
                self.upload_small(address + bytes as u64 - 2, from.add(bytes - 2), 2)?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for `read_cell`.
    pub unsafe fn add(&mut self, address: u64, addend: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            let sum = self.read_cell(address)?.wrapping_add(addend).to_le_bytes();
            self.upload(address, sum.as_ptr(), sum.len())
        }
    }

    /// Watches for the value to land, which is sooner than the stream says so.
    ///
    /// # Safety
    /// `address` must be an aligned cell of device memory that lives until the next drain.
    unsafe fn read_cell(&mut self, address: u64) -> Result<u64> {
        // SAFETY: the word is aligned and reserved, and only the copy writes it from here on.
        let landing = unsafe { AtomicU64::from_ptr(self.reserve(8)?.cast()) };
        landing.store(UNREAD, Ordering::SeqCst);
        // SAFETY: the caller's cell, and that word.
        unsafe { self.copy(landing.as_ptr() as u64, address, 8) }?;
        let start = Instant::now();
        while start.elapsed() < WATCH_LIMIT {
            match landing.load(Ordering::Acquire) {
                UNREAD => std::hint::spin_loop(),
                value => return Ok(value),
            }
        }
        self.drain().map(|()| landing.load(Ordering::Acquire))
    }

    /// # Safety
    /// Each address must be the start of enough live device memory.
    pub unsafe fn download(&mut self, reads: &mut [(u64, &mut [u8])]) -> Result<()> {
        self.write_back()?;
        let mut started: Vec<(*mut u8, &mut [u8])> = Vec::new();
        for (address, into) in reads {
            if self.is_pinned(into.as_ptr(), into.len()) {
                // SAFETY: the caller's range and its own pinned buffer, both waited for below.
                unsafe { self.copy(into.as_mut_ptr() as u64, *address, into.len()) }?;
                continue;
            }
            for (at, part) in
                (*address..).step_by(STAGING_BYTES).zip(into.chunks_mut(STAGING_BYTES))
            {
                if self.used + part.len() > STAGING_BYTES {
                    self.deliver(&mut started)?;
                }
                let staged = self.reserve(part.len())?;
                // SAFETY: part of the caller's range, and of the buffer that was just reserved.
                unsafe { self.copy(staged as u64, at, part.len()) }?;
                started.push((staged, part));
            }
        }
        self.deliver(&mut started)
    }

    fn deliver(&mut self, started: &mut Vec<(*mut u8, &mut [u8])>) -> Result<()> {
        self.drain()?;
        for (staged, into) in started.drain(..) {
            // SAFETY: `download` reserved these bytes of the buffer, and their copy is over.
            unsafe { into.as_mut_ptr().copy_from_nonoverlapping(staged, into.len()) };
        }
        Ok(())
    }

    pub fn write_back(&mut self) -> Result<()> {
        let Some(Cell { address, bytes, value }) = self.cell.take() else { return Ok(()) };
        // SAFETY: the caller of `modify` promised that the cell lives until it is settled.
        unsafe { self.upload(address, value.to_le_bytes().as_ptr(), bytes) }
    }
}
