//! Copies to and from GPU memory that go on while a kernel spins.
//!
//! They use a non-blocking stream and a pinned buffer made in advance, because allocating either
//! can wait for the very kernel that is waiting for the copy.

use anyhow::Result;
use cust::context::{Context, CurrentContext};
use cust::memory::LockedBuffer;
use cust::stream::{Stream, StreamFlags};
use cust::sys;
use gin_softnic::Memory;
use parking_lot::Mutex;

use crate::check;

const STAGING_BYTES: usize = 1 << 20;

struct Staging {
    stream: Stream,
    buffer: LockedBuffer<u8>,
    context: Context,
}

// SAFETY: the driver lets any thread use a stream and a pinned buffer once their context is
// current, which each copy sees to.
unsafe impl Send for Staging {}

impl Staging {
    /// # Safety
    /// `bytes` bytes at `address` must be live device memory.
    unsafe fn download(&mut self, address: u64, bytes: usize) -> Result<&[u8]> {
        CurrentContext::set_current(&self.context)?;
        let (to, stream) = (self.buffer[..bytes].as_mut_ptr().cast(), self.stream.as_inner());
        // SAFETY: the caller's promise, and the copy is over before the buffer is used again.
        check("cuMemcpyDtoHAsync", unsafe {
            sys::cuMemcpyDtoHAsync_v2(to, address, bytes, stream)
        })?;
        self.stream.synchronize()?;
        Ok(&self.buffer[..bytes])
    }

    /// # Safety
    /// `bytes` bytes at `address` must be live device memory, and as many at `from` readable.
    unsafe fn upload(&mut self, address: u64, from: *const u8, bytes: usize) -> Result<()> {
        CurrentContext::set_current(&self.context)?;
        let (staged, stream) = (self.buffer[..bytes].as_mut_ptr(), self.stream.as_inner());
        // SAFETY: as in `download`.
        check("cuMemcpyHtoDAsync", unsafe {
            staged.copy_from_nonoverlapping(from, bytes);
            sys::cuMemcpyHtoDAsync_v2(address, staged.cast(), bytes, stream)
        })?;
        Ok(self.stream.synchronize()?)
    }
}

pub struct Copier(Mutex<Staging>);

impl Copier {
    pub(crate) fn new(context: &Context) -> Result<Self> {
        let stream = Stream::new(StreamFlags::NON_BLOCKING, None)?;
        let buffer = LockedBuffer::new(&0, STAGING_BYTES)?;
        Ok(Self(Mutex::new(Staging { stream, buffer, context: context.clone() })))
    }

    /// As [`Memory::write`], for structs with padding.
    ///
    /// # Safety
    /// `bytes` bytes at `address` must be live device memory, and as many at `from` readable.
    pub(crate) unsafe fn write_raw(
        &self,
        address: u64,
        from: *const u8,
        bytes: usize,
    ) -> Result<()> {
        for done in (0..bytes).step_by(STAGING_BYTES) {
            let count = STAGING_BYTES.min(bytes - done);
            // SAFETY: part of the ranges that the caller vouches for.
            unsafe { self.0.lock().upload(address + done as u64, from.add(done), count) }?;
        }
        Ok(())
    }
}

impl Memory for Copier {
    unsafe fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        for (at, part) in (address..).step_by(STAGING_BYTES).zip(into.chunks_mut(STAGING_BYTES)) {
            let mut staging = self.0.lock();
            // SAFETY: part of the range that the caller vouches for.
            part.copy_from_slice(unsafe { staging.download(at, part.len()) }?);
        }
        Ok(())
    }

    unsafe fn write(&self, address: u64, from: &[u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.write_raw(address, from.as_ptr(), from.len()) }
    }

    /// A read and a write under one lock. That suffices because only the NIC adds to a signal.
    unsafe fn add(&self, address: u64, addend: u64) -> Result<()> {
        let mut staging = self.0.lock();
        // SAFETY: the caller's promise.
        unsafe {
            let old = u64::from_le_bytes(staging.download(address, 8)?.try_into()?);
            staging.upload(address, old.wrapping_add(addend).to_le_bytes().as_ptr(), 8)
        }
    }
}
