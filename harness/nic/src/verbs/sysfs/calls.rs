//! The C library's answers for a path of the tree. Each `None` leaves the call to the real function.
//!
//! # Safety
//! Every function here must be given valid arguments of the C function that it answers for.
#![allow(clippy::missing_safety_doc, reason = "it is the same for all")]

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::io::{Errno, pwrite};

pub use super::tree::LastLink;
use super::tree::{self, Entry, Node};
use crate::verbs::preload::is_beneath_mpi;

impl LastLink {
    /// What the flags of `fstatat` and its kin say.
    pub fn of_flags(flags: c_int) -> Self {
        if flags & libc::AT_SYMLINK_NOFOLLOW == 0 { Self::Follow } else { Self::Keep }
    }
}

pub(super) unsafe fn find(path: *const c_char, last_link: LastLink) -> Option<Entry> {
    // SAFETY: it is null or a C string.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?.to_bytes();
    if !tree::may_have(path) {
        return None;
    }
    let find = || tree::find(OsStr::from_bytes(path).as_ref(), last_link);
    catch_unwind(|| find().filter(|_| !is_beneath_mpi())).ok()?
}

/// Sets `errno`, and gives `result`.
pub(super) fn fail<T>(error: Errno, result: T) -> T {
    // SAFETY: each thread has its own.
    unsafe { *libc::__errno_location() = error.raw_os_error() };
    result
}

/// The path to ask about in place of `path`: for one of the tree's, a real one of the same kind.
pub unsafe fn likeness(path: *const c_char, last_link: LastLink) -> *const c_char {
    // SAFETY: the caller's promise.
    let entry = unsafe { find(path, last_link) };
    entry.map_or(path, |entry| {
        let real = match entry.node {
            Node::Folder => c"/proc",
            Node::File(_) => c"/proc/version",
            Node::Link(_) => c"/proc/self",
        };
        real.as_ptr()
    })
}

fn open_entry(entry: Entry, flags: c_int) -> Result<OwnedFd, Errno> {
    let Node::File(attribute) = entry.node else { return Err(Errno::OPNOTSUPP) };
    if flags & libc::O_DIRECTORY != 0 {
        return Err(Errno::NOTDIR);
    }
    if flags & libc::O_ACCMODE != libc::O_RDONLY {
        return Err(Errno::ACCESS);
    }
    let text = catch_unwind(AssertUnwindSafe(|| attribute.read()));
    let text = text.ok().flatten().ok_or(Errno::NODEV)?;
    let mut kind = MemfdFlags::ALLOW_SEALING;
    kind.set(MemfdFlags::CLOEXEC, flags & libc::O_CLOEXEC != 0);
    let file = memfd_create(entry.path, kind)?;
    pwrite(&file, text.as_bytes(), 0)?;
    fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
    Ok(file)
}

pub unsafe fn open(path: *const c_char, flags: c_int) -> Option<c_int> {
    // SAFETY: the caller's promise.
    let opened = open_entry(unsafe { find(path, LastLink::Follow) }?, flags);
    Some(opened.map_or_else(|error| fail(error, -1), OwnedFd::into_raw_fd))
}

pub unsafe fn fopen(path: *const c_char, mode: *const c_char) -> Option<*mut c_void> {
    // SAFETY: the caller's promise.
    let (entry, letters) = unsafe { (find(path, LastLink::Follow)?, CStr::from_ptr(mode)) };
    let has = |letter| letters.to_bytes().contains(&letter);
    let access = if has(b'r') && !has(b'+') { libc::O_RDONLY } else { libc::O_RDWR };
    let file = match open_entry(entry, access | if has(b'e') { libc::O_CLOEXEC } else { 0 }) {
        Ok(file) => file,
        Err(error) => return Some(fail(error, null_mut())),
    };
    // SAFETY: the descriptor is open, and the stream takes it over.
    let stream = unsafe { libc::fdopen(file.as_raw_fd(), mode) };
    if !stream.is_null() {
        _ = file.into_raw_fd();
    }
    Some(stream.cast())
}

pub unsafe fn realpath(path: *const c_char, out: *mut c_char) -> Option<*mut c_char> {
    // SAFETY: the caller's promise.
    let resolved = unsafe { find(path, LastLink::Follow) }?.path.as_os_str().as_bytes();
    // SAFETY: `out` is null, or has room for `PATH_MAX` bytes. The caller frees what is allocated.
    unsafe {
        let out = if out.is_null() { libc::malloc(resolved.len() + 1).cast() } else { out };
        if !out.is_null() {
            out.copy_from_nonoverlapping(resolved.as_ptr().cast(), resolved.len());
            out.add(resolved.len()).write(0);
        }
        Some(out)
    }
}

pub unsafe fn readlink(path: *const c_char, out: *mut c_char, room: usize) -> Option<isize> {
    // SAFETY: the caller's promise.
    let Node::Link(target) = unsafe { find(path, LastLink::Keep) }?.node else {
        return Some(fail(Errno::INVAL, -1));
    };
    let target = target.as_os_str().as_bytes();
    let length = target.len().min(room);
    // SAFETY: `out` has that room.
    unsafe { out.copy_from_nonoverlapping(target.as_ptr().cast(), length) };
    Some(length as isize)
}
