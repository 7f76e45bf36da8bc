//! The objects that C holds pointers to. Knowing them tells this adapter's calls from those for a
//! real one, and a second destruction from the first.
#![cfg_attr(not(rdma_core), allow(dead_code))]

use std::collections::BTreeSet;

use parking_lot::RwLock;

static LIVE: RwLock<BTreeSet<usize>> = RwLock::new(BTreeSet::new());

pub extern "C" fn is_live(handle: usize) -> bool {
    LIVE.read().contains(&handle)
}

pub fn publish<T>(object: T) -> *mut T {
    let handle = Box::into_raw(Box::new(object));
    LIVE.write().insert(handle as usize);
    handle
}

/// The object, unless it has been taken before.
///
/// # Safety
/// If `handle` is live, it must have been published as a `T`, and nothing may be using it.
pub unsafe fn take<T>(handle: *mut T) -> Option<Box<T>> {
    // SAFETY: the caller's promise, and `publish` boxed it.
    LIVE.write().remove(&(handle as usize)).then(|| unsafe { Box::from_raw(handle) })
}
