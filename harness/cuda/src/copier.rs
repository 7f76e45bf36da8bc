//! Copies to and from GPU memory that go on while a kernel spins.
//!
//! They use a non-blocking stream and a pinned buffer made in advance, because allocating either
//! can wait for the very kernel that is waiting for the copy. They are batched, because where
//! processes take turns on a GPU, each wait for a small copy lasts until this one's next turn.

use anyhow::Result;
use cust::context::{Context, CurrentContext};
use cust::memory::LockedBuffer;
use cust::stream::{Stream, StreamFlags};
use cust::sys;
use gin_softnic::Memory;
use parking_lot::{Mutex, MutexGuard};

use crate::check;

const STAGING_BYTES: usize = 4 << 20;

struct Staging {
    stream: Stream,
    buffer: LockedBuffer<u8>,
    /// How much of the buffer belongs to copies that have not been waited for.
    used: usize,
    /// The sum still to be added at each address.
    adds: Vec<(u64, u64)>,
    context: Context,
}

// SAFETY: the driver lets any thread use a stream and a pinned buffer once their context is
// current, which `Copier::staging` sees to.
unsafe impl Send for Staging {}

impl Staging {
    fn drain(&mut self) -> Result<()> {
        if std::mem::take(&mut self.used) > 0 {
            self.stream.synchronize()?;
        }
        Ok(())
    }

    /// A part of the buffer that no copy is using.
    fn reserve(&mut self, bytes: usize) -> Result<*mut u8> {
        if self.used + bytes > STAGING_BYTES {
            self.drain()?;
        }
        self.used += bytes;
        Ok(self.buffer.as_mut_ptr().wrapping_add(self.used - bytes))
    }

    /// # Safety
    /// `bytes` bytes at `from` must be readable, and as many at `address` must be device memory
    /// that lives until the next drain.
    unsafe fn upload(&mut self, address: u64, from: *const u8, bytes: usize) -> Result<()> {
        for done in (0..bytes).step_by(STAGING_BYTES) {
            let count = STAGING_BYTES.min(bytes - done);
            let staged = self.reserve(count)?;
            // SAFETY: part of the caller's ranges, and of the buffer that was just reserved.
            check("cuMemcpyHtoDAsync", unsafe {
                staged.copy_from_nonoverlapping(from.add(done), count);
                sys::cuMemcpyHtoDAsync_v2(
                    address + done as u64,
                    staged.cast(),
                    count,
                    self.stream.as_inner(),
                )
            })?;
        }
        Ok(())
    }

    /// # Safety
    /// Each address must be the start of enough live device memory.
    unsafe fn download(&mut self, reads: &mut [(u64, &mut [u8])]) -> Result<()> {
        let mut started: Vec<(*mut u8, &mut [u8])> = Vec::new();
        for (address, into) in reads {
            for (at, part) in
                (*address..).step_by(STAGING_BYTES).zip(into.chunks_mut(STAGING_BYTES))
            {
                if self.used + part.len() > STAGING_BYTES {
                    self.deliver(&mut started)?;
                }
                let staged = self.reserve(part.len())?;
                // SAFETY: part of the caller's range, and of the buffer that was just reserved.
                check("cuMemcpyDtoHAsync", unsafe {
                    sys::cuMemcpyDtoHAsync_v2(staged.cast(), at, part.len(), self.stream.as_inner())
                })?;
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
}

pub struct Copier(Mutex<Staging>);

impl Copier {
    pub(crate) fn new(context: &Context) -> Result<Self> {
        let stream = Stream::new(StreamFlags::NON_BLOCKING, None)?;
        let buffer = LockedBuffer::new(&0, STAGING_BYTES)?;
        Ok(Self(Mutex::new(Staging {
            stream,
            buffer,
            used: 0,
            adds: Vec::new(),
            context: context.clone(),
        })))
    }

    fn staging(&self) -> Result<MutexGuard<'_, Staging>> {
        let staging = self.0.lock();
        CurrentContext::set_current(&staging.context)?;
        Ok(staging)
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
        unsafe { self.staging()?.upload(address, from, bytes) }
    }
}

impl Memory for Copier {
    unsafe fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.read_many(&mut [(address, into)]) }
    }

    unsafe fn read_many(&self, reads: &mut [(u64, &mut [u8])]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.staging()?.download(reads) }
    }

    unsafe fn write(&self, address: u64, from: &[u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.write_raw(address, from.as_ptr(), from.len()) }
    }

    unsafe fn add(&self, address: u64, addend: u64) -> Result<()> {
        let adds = &mut self.0.lock().adds;
        match adds.iter_mut().find(|(cell, _)| *cell == address) {
            Some((_, sum)) => *sum = sum.wrapping_add(addend),
            None => adds.push((address, addend)),
        }
        Ok(())
    }

    /// An add is a read and a write under the lock, which suffices because only the NIC adds to a
    /// signal. The stream keeps it behind the writes.
    fn settle(&self) -> Result<()> {
        let mut staging = self.staging()?;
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
