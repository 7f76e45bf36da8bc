//! An open device, and its asynchronous events.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;
use std::sync::Arc;

use crate::core::Alarm;
use parking_lot::{Condvar, Mutex};

use crate::verbs::boundary::{entry, object, status};
use crate::verbs::error::{CallResult, require};
use crate::verbs::events::Events;
use crate::verbs::sys::*;

/// Its type, and the queue or queue pair that it is about.
pub(super) type Event = (ibv_event_type, usize);

/// What each event is about that the program has been given and has not acknowledged.
static UNACKNOWLEDGED: Mutex<Vec<usize>> = Mutex::new(Vec::new());
static ACKNOWLEDGED: Condvar = Condvar::new();

#[repr(C)]
pub struct Context {
    pub(super) raw: ibv_context,
    pub(super) events: Arc<Events<Event>>,
}

/// Lets an object raise an event about itself, for as long as it exists.
pub struct Subject {
    events: Arc<Events<Event>>,
    /// Locked while an event is raised, so that none comes after the others have been withdrawn.
    handle: Arc<Mutex<Option<usize>>>,
}

impl Context {
    pub fn as_raw(&self) -> *mut ibv_context {
        (&raw const self.raw).cast_mut()
    }

    /// The object behind a pointer that the program has passed as `what`. The kernel knows each
    /// object only within the context that made it.
    ///
    /// # Safety
    /// As for [`object`], and a `T` must start with the pointer to its context.
    pub unsafe fn own<'a, T: 'static>(
        &self,
        what: &str,
        handle: *const impl Sized,
    ) -> CallResult<&'a T> {
        // SAFETY: the caller's promise.
        let (found, maker) = unsafe { (object(what, handle)?, *handle.cast::<*mut ibv_context>()) };
        require!(maker == self.as_raw(), "{what} belongs to another context");
        Ok(found)
    }

    pub fn subject(&self) -> Subject {
        Subject { events: self.events.clone(), handle: Arc::default() }
    }
}

impl Subject {
    pub fn alarm(&self, kind: ibv_event_type) -> Alarm {
        let (events, handle) = (self.events.clone(), self.handle.clone());
        Box::new(move || {
            let handle = handle.lock();
            if let Some(handle) = *handle {
                events.raise((kind, handle));
            }
        })
    }

    pub fn set_handle<T>(&self, object: &T) {
        *self.handle.lock() = Some(std::ptr::from_ref(object) as usize);
    }

    /// Ends its events, and waits until the program has finished with those that it was given.
    pub fn retire(&self) {
        let Some(handle) = self.handle.lock().take() else { return };
        self.events.withdraw(|event| event.1 == handle);
        ACKNOWLEDGED.wait_while(&mut UNACKNOWLEDGED.lock(), |all| all.contains(&handle));
    }
}

/// # Safety
/// The device must be open when this is called. It may be closed while this waits.
pub unsafe extern "C" fn get_async_event(
    context: *const Context,
    out: &mut MaybeUninit<ibv_async_event>,
) -> c_int {
    // SAFETY: the caller's promise.
    let events = unsafe { &*context }.events.clone();
    let hand_out = |&(_, handle): &Event| UNACKNOWLEDGED.lock().push(handle);
    let Ok((event_type, handle)) = entry("ibv_get_async_event", |_| events.next(hand_out)) else {
        return -1;
    };
    out.write(ibv_async_event { event_type, ..Default::default() }).element.qp = handle as *mut _;
    0
}

pub extern "C" fn ack_async_event(event: &ibv_async_event) {
    status("ibv_ack_async_event", |_| {
        // SAFETY: every event of this adapter holds a pointer there.
        let (handle, mut all) = (unsafe { event.element.qp } as usize, UNACKNOWLEDGED.lock());
        if let Some(index) = all.iter().position(|&it| it == handle) {
            all.swap_remove(index);
        }
        ACKNOWLEDGED.notify_all();
        Ok(())
    });
}

pub extern "C" fn event_type_str(event: ibv_event_type) -> *const c_char {
    match event {
        IBV_EVENT_CQ_ERR => c"completion queue overflow",
        IBV_EVENT_QP_ACCESS_ERR => c"the peer's request broke the queue pair's rules",
        IBV_EVENT_QP_REQ_ERR => c"the peer's request was invalid",
        IBV_EVENT_QP_FATAL => c"the queue pair could not carry out the peer's request",
        IBV_EVENT_QP_LAST_WQE_REACHED => c"the queue pair takes no more shared receives",
        IBV_EVENT_SRQ_LIMIT_REACHED => c"the shared receive queue is below its limit",
        _ => c"an event that the soft NIC does not raise",
    }
    .as_ptr()
}
