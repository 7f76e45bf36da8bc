//! The tree's folders, while a program reads them. Its handle is that of a real folder, which has been
//! read to its end, so a function that is not answered here finds an empty folder.

use std::ffi::{c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};

use libc::dirent64;
use parking_lot::Mutex;
use rustix::io::Errno;

use super::calls::{LastLink, fail, find};
use super::tree::{Entry, Node};

struct Listing {
    handle: usize,
    entries: Vec<dirent64>,
    next: usize,
}

static OPEN: Mutex<Vec<Listing>> = Mutex::new(Vec::new());
/// The length of [`OPEN`], so that other folders are read without its lock.
static OPEN_COUNT: AtomicUsize = AtomicUsize::new(0);

fn record(name: &[u8], d_type: u8) -> dirent64 {
    let letter = |at: usize| c_char::from_ne_bytes([name.get(at).copied().unwrap_or(0)]);
    let (d_name, d_reclen) = (std::array::from_fn(letter), size_of::<dirent64>() as u16);
    // Programs take an inode of 0 for a file that was deleted.
    dirent64 { d_ino: 1, d_off: 0, d_reclen, d_type, d_name }
}

fn records_of(folder: Entry) -> Vec<dirent64> {
    let of_child = |child: Entry| {
        let kind = match child.node {
            Node::Folder => libc::DT_DIR,
            Node::File(_) => libc::DT_REG,
            Node::Link(_) => libc::DT_LNK,
        };
        record(child.path.file_name().unwrap_or_default().as_bytes(), kind)
    };
    let dots = [record(b".", libc::DT_DIR), record(b"..", libc::DT_DIR)];
    dots.into_iter().chain(folder.children().map(of_child)).collect()
}

/// `None` if `path` is not the tree's.
///
/// # Safety
/// `path` must be a C string.
pub unsafe fn open(path: *const c_char) -> Option<*mut c_void> {
    // SAFETY: the caller's promise.
    let entry = unsafe { find(path, LastLink::Follow) }?;
    if !matches!(entry.node, Node::Folder) {
        return Some(fail(Errno::NOTDIR, null_mut()));
    }
    // SAFETY: the path is a C string.
    let handle = unsafe { libc::opendir(c"/".as_ptr()) };
    if !handle.is_null() {
        // SAFETY: it is open.
        while !unsafe { libc::readdir64(handle) }.is_null() {}
        let mut open = OPEN.lock();
        open.push(Listing { handle: handle as usize, entries: records_of(entry), next: 0 });
        OPEN_COUNT.store(open.len(), Ordering::Release);
    }
    Some(handle.cast())
}

/// `None` unless `handle` is one of the tree's folders. `act` gets all that are open, and its index.
fn with<T>(handle: *mut c_void, act: impl FnOnce(&mut Vec<Listing>, usize) -> T) -> Option<T> {
    if OPEN_COUNT.load(Ordering::Acquire) == 0 {
        return None;
    }
    let mut open = OPEN.lock();
    let index = open.iter().position(|listing| listing.handle == handle as usize)?;
    Some(act(&mut open, index))
}

/// The next record, which lasts until the folder is closed, or null after the last.
pub fn read(handle: *mut c_void) -> Option<*mut c_void> {
    with(handle, |open, index| {
        let Listing { entries, next, .. } = &mut open[index];
        let Some(entry) = entries.get_mut(*next) else { return null_mut() };
        *next += 1;
        std::ptr::from_mut(entry).cast()
    })
}

pub fn rewind(handle: *mut c_void) -> Option<()> {
    with(handle, |open, index| open[index].next = 0)
}

/// The real handle has yet to be closed.
pub fn forget(handle: *mut c_void) {
    with(handle, |open, index| {
        open.swap_remove(index);
        OPEN_COUNT.store(open.len(), Ordering::Release);
    });
}
