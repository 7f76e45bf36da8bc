//! Memory that the adapter may write at any time, and regions in it.

use std::ffi::{c_int, c_void};
use std::ops::Deref;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use gin_nic::verbs::sys::*;
use memmap2::MmapMut;

use super::{Rig, call};

pub const REMOTE_ACCESS: u32 =
    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
pub const ALL_ACCESS: u32 = IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS;

/// Bytes that are never 0, and do not repeat at any power of two.
pub fn pattern(seed: u64, bytes: usize) -> Vec<u8> {
    let mixed = |at: u64| (at + (seed << 40)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (0..bytes as u64).map(|at| (mixed(at) >> 56) as u8 | 1).collect()
}

/// It is never unmapped, so no failing test can leave the adapter with a dangling pointer.
#[derive(Clone, Copy)]
pub struct Memory(pub &'static [AtomicU8]);

impl Memory {
    /// Zeros, aligned to a page.
    pub fn new(bytes: usize) -> Self {
        let map = Box::leak(Box::new(MmapMut::map_anon(bytes).unwrap()));
        // SAFETY: the mapping has that length, is leaked, and is reached in no other way.
        Self(unsafe { std::slice::from_raw_parts(map.as_mut_ptr().cast(), bytes) })
    }

    pub fn pointer(self) -> *mut c_void {
        self.0.as_ptr().cast_mut().cast()
    }

    pub fn size(self) -> usize {
        self.0.len()
    }

    pub fn part(self, offset: usize, bytes: usize) -> Self {
        Self(&self.0[offset..][..bytes])
    }

    pub fn get(self) -> Vec<u8> {
        self.0.iter().map(|byte| byte.load(Relaxed)).collect()
    }

    pub fn set(self, bytes: &[u8]) {
        self.0[..bytes.len()].iter().zip(bytes).for_each(|(to, &byte)| to.store(byte, Relaxed));
    }

    pub fn number(self) -> u64 {
        u64::from_ne_bytes(self.get().try_into().unwrap())
    }

    pub fn is_untouched(self) -> bool {
        self.get().iter().all(|&byte| byte == 0)
    }
}

/// Part of a region, and how requests name it.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub memory: Memory,
    pub address: u64,
    pub lkey: u32,
    pub rkey: u32,
    pub mr: *mut ibv_mr,
}

impl Deref for Buffer {
    type Target = Memory;

    fn deref(&self) -> &Memory {
        &self.memory
    }
}

impl Buffer {
    pub fn part(self, offset: usize, bytes: usize) -> Self {
        Self { memory: self.memory.part(offset, bytes), ..self.moved(offset as i64) }
    }

    /// Named wrongly, by that many bytes.
    pub fn moved(self, bytes: i64) -> Self {
        Self { address: self.address.wrapping_add_signed(bytes), ..self }
    }

    pub fn entry(&self) -> ibv_sge {
        ibv_sge { addr: self.address, length: self.size() as u32, lkey: self.lkey }
    }
}

impl Rig {
    pub fn register(&self, pd: *mut ibv_pd, memory: Memory, access: u32) -> Result<Buffer, c_int> {
        // SAFETY: the rig keeps its domains, and the memory is never unmapped.
        let mr = unsafe { call!(ibv_reg_mr(pd, memory.pointer(), memory.size(), access as c_int)) };
        self.region(mr, memory, memory.pointer() as u64)
    }

    pub fn register_at(&self, memory: Memory, iova: u64) -> Buffer {
        let (start, bytes) = (memory.pointer(), memory.size());
        // SAFETY: as in `register`.
        let mr = unsafe { call!(ibv_reg_mr_iova2(self.pd, start, bytes, iova, ALL_ACCESS)) };
        self.region(mr, memory, iova).unwrap()
    }

    fn region(&self, mr: *mut ibv_mr, memory: Memory, address: u64) -> Result<Buffer, c_int> {
        // SAFETY: it has just been made.
        let ibv_mr { lkey, rkey, .. } = unsafe { *self.keep(mr, "ibv_dereg_mr")? };
        Ok(Buffer { memory, address, lkey, rkey, mr })
    }

    pub fn buffer_with(&self, bytes: usize, access: u32) -> Buffer {
        self.register(self.pd, Memory::new(bytes), access).unwrap()
    }

    pub fn buffer(&self, bytes: usize) -> Buffer {
        self.buffer_with(bytes, ALL_ACCESS)
    }

    pub fn holding(&self, bytes: &[u8]) -> Buffer {
        let buffer = self.buffer(bytes.len());
        buffer.set(bytes);
        buffer
    }
}
