//! Rings of bytes in shared memory, with one writer and one reader each.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub(crate) const RING_BYTES: usize = 64 << 10;

#[repr(C, align(64))]
pub(crate) struct Line(pub AtomicUsize);

#[repr(C)]
pub(crate) struct Ring {
    pub written: Line,
    pub read: Line,
    pub reader_asleep: Line,
    bytes: UnsafeCell<[u8; RING_BYTES]>,
}

/// From the dialler, and to it.
#[repr(C)]
pub(crate) struct Rings(pub [Ring; 2]);

impl Ring {
    pub fn unread(&self) -> usize {
        self.written.0.load(SeqCst).wrapping_sub(self.read.0.load(SeqCst)).min(RING_BYTES)
    }

    /// Has `copy` move up to `most` bytes at `cursor`, in pieces that do not wrap, and advances it.
    pub fn pass(&self, cursor: &Line, most: usize, mut copy: impl FnMut(*mut u8, usize, usize)) {
        let position = cursor.0.load(SeqCst);
        let (start, base) = (position % RING_BYTES, self.bytes.get().cast::<u8>());
        let first = most.min(RING_BYTES - start);
        copy(base.wrapping_add(start), 0, first);
        copy(base, first, most - first);
        cursor.0.store(position.wrapping_add(most), SeqCst);
    }
}
