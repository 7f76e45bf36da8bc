//! The objects that C holds pointers to. Knowing them tells this adapter's calls from those for a
//! real one, a second destruction from the first, and one kind of object from another.
#![cfg_attr(not(rdma_core), allow(dead_code))]

use std::any::TypeId;
use std::collections::BTreeMap;

use parking_lot::RwLock;

use crate::verbs::fork;

struct Object {
    kind: TypeId,
    /// Where its box starts, which may be before its handle.
    start: usize,
}

static LIVE: RwLock<BTreeMap<usize, Object>> = RwLock::new(BTreeMap::new());

pub extern "C" fn is_live(handle: usize) -> bool {
    // In a child, nobody would ever give up a lock that a thread of its parent held.
    let live = if fork::is_child() { LIVE.try_read() } else { Some(LIVE.read()) };
    live.is_none_or(|live| live.contains_key(&handle))
}

/// Whether `handle` is live, and was published for a `T`. In a forked child none is.
pub fn is_of<T: 'static>(handle: usize) -> bool {
    !fork::is_child()
        && LIVE.read().get(&handle).is_some_and(|object| object.kind == TypeId::of::<T>())
}

pub fn publish<T: 'static>(object: T) -> *mut T {
    publish_at(object, 0).cast()
}

/// For an object whose handle points `offset` bytes into it.
pub fn publish_at<T: 'static>(object: T, offset: usize) -> *mut u8 {
    let start = Box::into_raw(Box::new(object)) as usize;
    LIVE.write().insert(start + offset, Object { kind: TypeId::of::<T>(), start });
    (start + offset) as *mut u8
}

/// The object, if `handle` is that of a live `T`.
///
/// # Safety
/// The object must not be taken while the reference is in use.
pub unsafe fn get<'a, T: 'static>(handle: usize) -> Option<&'a T> {
    let live = LIVE.read();
    let object = live.get(&handle).filter(|object| object.kind == TypeId::of::<T>())?;
    // SAFETY: the caller's promise, and a `T` was boxed there.
    Some(unsafe { &*(object.start as *const T) })
}

/// The object, if `handle` is that of a live `T`.
///
/// # Safety
/// Nothing may be using it.
pub unsafe fn take<T: 'static>(handle: usize) -> Option<Box<T>> {
    let mut live = LIVE.write();
    let start = live.get(&handle).filter(|object| object.kind == TypeId::of::<T>())?.start;
    live.remove(&handle);
    // SAFETY: the caller's promise, and a `T` was boxed there.
    Some(unsafe { Box::from_raw(start as *mut T) })
}
