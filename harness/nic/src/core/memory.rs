//! The kinds of memory that the NIC can reach.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use anyhow::Result;

use crate::core::Atomic;

/// A kind of memory that the NIC can reach.
pub trait Memory: Send + Sync {
    /// # Safety
    /// `into.len()` bytes at `address` must be live memory of this kind.
    unsafe fn read(&self, address: u64, into: &mut [u8]) -> Result<()>;

    /// Several reads, which may cost no more than one.
    ///
    /// # Safety
    /// As for [`Memory::read`], for each.
    unsafe fn read_many(&self, reads: &mut [(u64, &mut [u8])]) -> Result<()> {
        // SAFETY: the caller's promise.
        reads.iter_mut().try_for_each(|(address, into)| unsafe { self.read(*address, into) })
    }

    /// # Safety
    /// `from.len()` bytes at `address` must be memory of this kind, live until it is settled.
    unsafe fn write(&self, address: u64, from: &[u8]) -> Result<()>;

    /// Adds to a 64-bit cell, after every earlier write and atomically among this process's adds.
    ///
    /// # Safety
    /// `address` must be an aligned cell of this kind of memory, live until it is settled.
    unsafe fn add(&self, address: u64, addend: u64) -> Result<()>;

    /// Applies `atomic` after every earlier write, and gives what the cell held. It is atomic among
    /// this process's calls.
    ///
    /// # Safety
    /// As for [`Memory::add`].
    unsafe fn modify(&self, address: u64, atomic: Atomic) -> Result<u64>;

    /// Fails if the program has taken these registered bytes away, or has forbidden the access.
    fn check(&self, _address: u64, _bytes: u64, _writes: bool) -> Result<()> {
        Ok(())
    }

    /// Whether [`Memory::pin`] does anything. An adapter keeps such memory until it ends, and lets
    /// go of any other with its last region.
    fn takes_pins(&self) -> bool {
        false
    }

    /// Offers host memory that will be copied to and from often. A write may then read it at any
    /// time until it is settled.
    ///
    /// # Safety
    /// The range must be page-aligned, and stay mapped until it is unpinned.
    unsafe fn pin(&self, _address: u64, _bytes: usize) {}

    fn unpin(&self, _address: u64) {}

    /// Whether it is reached by copies that are put off until [`Memory::settle`].
    fn defers(&self) -> bool {
        false
    }

    /// Completes every write, add and atomic so far.
    fn settle(&self) -> Result<()> {
        Ok(())
    }
}

/// Gives the way into the GPU that holds an address.
pub type GpuMemory = Box<dyn Fn(u64) -> Result<Arc<dyn Memory>> + Send + Sync>;

pub struct HostMemory;

impl Memory for HostMemory {
    unsafe fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        // SAFETY: the caller vouches for the source, and `into` is a separate Rust buffer.
        unsafe { into.as_mut_ptr().copy_from_nonoverlapping(address as *const u8, into.len()) };
        Ok(())
    }

    unsafe fn write(&self, address: u64, from: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the destination, and `from` is a separate Rust buffer.
        unsafe { from.as_ptr().copy_to_nonoverlapping(address as *mut u8, from.len()) };
        Ok(())
    }

    unsafe fn add(&self, address: u64, addend: u64) -> Result<()> {
        // SAFETY: the caller vouches for the cell's alignment and life.
        unsafe { AtomicU64::from_ptr(address as *mut u64) }.fetch_add(addend, Ordering::AcqRel);
        Ok(())
    }

    unsafe fn modify(&self, address: u64, atomic: Atomic) -> Result<u64> {
        let (set, get) = (Ordering::AcqRel, Ordering::Acquire);
        // SAFETY: the caller vouches for the cell's alignment and life.
        Ok(unsafe {
            if atomic.wide {
                AtomicU64::from_ptr(address as *mut u64)
                    .update(set, get, |old| atomic.applied_to(old))
            } else {
                let change = |old: u32| atomic.applied_to(old.into()) as u32;
                AtomicU32::from_ptr(address as *mut u32).update(set, get, change).into()
            }
        })
    }
}
