//! Copies to and from GPU memory that go on while a kernel spins.
//!
//! They use a non-blocking stream and a pinned buffer made in advance, because allocating either
//! can wait for the very kernel that is waiting for the copy. They are batched, because where
//! processes take turns on a GPU, each wait for a small copy lasts until this one's next turn.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use gin_softnic::{Atomic, Memory};
use parking_lot::Mutex;

use crate::gpu::Held;
use crate::{Buffer, Driver, Stream};

const STAGING_BYTES: usize = 4 << 20;

/// A cell that atomics have changed, and that has not been written back.
struct Cell {
    address: u64,
    bytes: usize,
    value: u64,
}

struct Staging {
    stream: Box<dyn Stream>,
    buffer: Held,
    /// How much of the buffer belongs to copies that have not been waited for.
    used: usize,
    busy: bool,
    /// Host memory that needs no staging.
    pinned: Vec<Range<u64>>,
    /// The sum still to be added at each address.
    adds: Vec<(u64, u64)>,
    cell: Option<Cell>,
}

impl Staging {
    fn drain(&mut self) -> Result<()> {
        self.used = 0;
        if std::mem::take(&mut self.busy) { self.stream.synchronize() } else { Ok(()) }
    }

    fn is_pinned(&self, start: *const u8, bytes: usize) -> bool {
        let start = start as u64;
        self.pinned.iter().any(|range| range.start <= start && start + bytes as u64 <= range.end)
    }

    /// A part of the buffer that no copy is using.
    fn reserve(&mut self, bytes: usize) -> Result<*mut u8> {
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
    unsafe fn upload(&mut self, address: u64, from: *const u8, bytes: usize) -> Result<()> {
        self.write_back()?;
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
    /// Each address must be the start of enough live device memory.
    unsafe fn download(&mut self, reads: &mut [(u64, &mut [u8])]) -> Result<()> {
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

    fn write_back(&mut self) -> Result<()> {
        let Some(Cell { address, bytes, value }) = self.cell.take() else { return Ok(()) };
        // SAFETY: the caller of `modify` promised that the cell lives until it is settled.
        unsafe { self.upload(address, value.to_le_bytes().as_ptr(), bytes) }
    }
}

pub struct Copier {
    staging: Mutex<Staging>,
    driver: Arc<dyn Driver>,
}

impl Copier {
    pub fn new(driver: Arc<dyn Driver>) -> Result<Self> {
        let staging = Mutex::new(Staging {
            stream: driver.stream()?,
            buffer: Held::pinned(&driver, STAGING_BYTES as u64)?,
            used: 0,
            busy: false,
            pinned: Vec::new(),
            adds: Vec::new(),
            cell: None,
        });
        Ok(Self { staging, driver })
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
        let adds = std::mem::take(&mut staging.adds);
        let mut cells = vec![[0; 8]; adds.len()];
        let mut reads: Vec<_> =
            adds.iter().zip(&mut cells).map(|((at, _), cell)| (*at, &mut cell[..])).collect();
        // SAFETY: the callers of `add` promised that these cells live until now.
        unsafe {
            staging.download(&mut reads)?;
            for ((address, sum), cell) in adds.into_iter().zip(cells) {
                let value = u64::from_le_bytes(cell).wrapping_add(sum).to_le_bytes();
                staging.upload(address, value.as_ptr(), value.len())?;
            }
        }
        staging.drain()
    }
}
