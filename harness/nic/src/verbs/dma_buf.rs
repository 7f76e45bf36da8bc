//! DMA-BUFs: descriptors through which a GPU's driver lends its memory to an adapter.
//!
//! Only the kernel can see into one. But the program has got it from the driver for a range of its own
//! addresses, and `cuda_hooks` tells of that, so this adapter reaches the memory through those.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::os::fd::BorrowedFd;

use parking_lot::Mutex;

use crate::verbs::error::{CallError, CallResult, require, unimplemented};

/// What `fstatfs` says of every DMA-BUF.
const FILE_SYSTEM: u32 = u32::from_be_bytes(*b"DMAB");

/// It tells a descriptor from a later one with the same number.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Identity {
    device: u64,
    inode: u64,
}

#[derive(Clone, Copy)]
struct Export {
    identity: Identity,
    address: u64,
    bytes: u64,
}

/// By descriptor, so that it does not grow as the program closes those and gets them again.
static EXPORTS: Mutex<BTreeMap<c_int, Export>> = Mutex::new(BTreeMap::new());

fn borrowed(descriptor: c_int) -> Option<BorrowedFd<'static>> {
    // SAFETY: it is only asked about, which is harmless even if it is closed.
    (descriptor >= 0).then(|| unsafe { BorrowedFd::borrow_raw(descriptor) })
}

fn identity(descriptor: c_int) -> Option<Identity> {
    let status = rustix::fs::fstat(borrowed(descriptor)?).ok()?;
    Some(Identity { device: status.st_dev, inode: status.st_ino })
}

/// Notes that `descriptor` stands for `bytes` bytes at `address`.
pub fn note_export(descriptor: c_int, address: u64, bytes: u64) {
    if let Some(identity) = identity(descriptor) {
        EXPORTS.lock().insert(descriptor, Export { identity, address, bytes });
    }
}

/// Where `bytes` bytes at `offset` of a DMA-BUF are in this process.
pub fn locate(descriptor: c_int, offset: u64, bytes: u64) -> CallResult<u64> {
    // This is how callers ask whether there is support.
    let file = borrowed(descriptor).ok_or(CallError::Quiet(libc::EBADF))?;
    let identity = identity(descriptor).ok_or_else(|| {
        CallError::Misuse(libc::EBADF, format!("descriptor {descriptor} is not open"))
    })?;
    let exports = EXPORTS.lock();
    // It may be a duplicate.
    let mut candidates = exports.get(&descriptor).into_iter().chain(exports.values());
    let Some(export) = candidates.find(|export| export.identity == identity) else {
        let is_one = rustix::fs::fstatfs(file).is_ok_and(|it| it.f_type as u32 == FILE_SYSTEM);
        require!(is_one, "descriptor {descriptor} is not a DMA-BUF");
        // Nothing else tells which memory it is: a region's `iova` is any number that the caller likes.
        return Err(unimplemented(
            "DMA-BUFs that it did not see exported; use cuGetProcAddress to find the exporting call",
        ));
    };
    require!(
        offset.checked_add(bytes).is_some_and(|end| end <= export.bytes),
        "{bytes} bytes at offset {offset:#x} are out of bounds in a DMA-BUF of {} bytes",
        export.bytes
    );
    Ok(export.address + offset)
}
