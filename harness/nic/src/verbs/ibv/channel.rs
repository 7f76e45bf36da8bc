//! Completion channels, through which a program sleeps until an armed queue has a completion.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::verbs::boundary::{create, destroy, entry};
use crate::verbs::error::{CallResult, require, unused};
use crate::verbs::events::Events;
use crate::verbs::ibv::context::Context;
use crate::verbs::sys::*;

/// After this long, the user is told what a destruction waits for.
const SILENT_WAIT: Duration = Duration::from_secs(5);

#[repr(C)]
pub struct Channel {
    raw: ibv_comp_channel,
    events: Arc<Events<Notice>>,
    /// Its completion queues hold this.
    users: Arc<()>,
}

/// An event: one completion queue has had the completion that it was armed for.
struct Notice {
    cq: usize,
    cq_context: usize,
    debt: Arc<Debt>,
}

/// How many of a queue's events the program has been given and has not acknowledged.
#[derive(Default)]
struct Debt {
    count: Mutex<u64>,
    paid: Condvar,
}

/// A completion queue's tie to its channel.
pub struct Notifier {
    events: Arc<Events<Notice>>,
    debt: Arc<Debt>,
    _channel: Arc<()>,
}

impl Channel {
    pub fn notifier(&self) -> Notifier {
        Notifier { events: self.events.clone(), debt: Arc::default(), _channel: self.users.clone() }
    }
}

impl Notifier {
    /// Gives what raises one event about the queue.
    pub fn event(&self, cq: usize, cq_context: *mut c_void) -> impl FnOnce() + Send + use<> {
        let notice = Notice { cq, cq_context: cq_context as usize, debt: self.debt.clone() };
        let events = self.events.clone();
        move || events.raise(notice)
    }

    pub fn acknowledge(&self, count: u64) -> CallResult {
        let mut debt = self.debt.count.lock();
        let owed = *debt;
        *debt = owed.saturating_sub(count);
        self.debt.paid.notify_all();
        // The real library would never get the two counts equal again, and so never destroy the queue.
        require!(count <= owed, "{count} events are acknowledged, and only {owed} await that");
        Ok(())
    }

    /// Takes back the events that the program has not fetched, and waits until it has acknowledged
    /// the others. The queue must have no queue pair left that could make more.
    pub fn retire(&self) {
        self.events.withdraw(|notice| Arc::ptr_eq(&notice.debt, &self.debt));
        let (mut debt, is_owed) = (self.debt.count.lock(), |count: &mut u64| *count > 0);
        if self.debt.paid.wait_while_for(&mut debt, is_owed, SILENT_WAIT).timed_out() {
            let wait = format!("ibv_destroy_cq waits for ibv_ack_cq_events of {} events", *debt);
            crate::core::say(&format!("soft NIC: {wait}"));
            self.debt.paid.wait_while(&mut debt, is_owed);
        }
    }
}

pub extern "C" fn create_comp_channel(context: &Context) -> *mut Channel {
    create("ibv_create_comp_channel", |_| {
        let events = Arc::new(Events::new()?);
        let raw =
            ibv_comp_channel { context: context.as_raw(), fd: events.descriptor(), refcnt: 0 };
        Ok(Channel { raw, events, users: Arc::default() })
    })
}

/// # Safety
/// As for [`destroy`].
pub unsafe extern "C" fn destroy_comp_channel(channel: *mut Channel) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { destroy("ibv_destroy_comp_channel", channel, |_, channel| unused(&channel.users)) }
}

/// # Safety
/// The channel must exist when this is called. It may be destroyed while this waits.
pub unsafe extern "C" fn get_cq_event(
    channel: *const Channel,
    cq: &mut MaybeUninit<usize>,
    cq_context: &mut MaybeUninit<usize>,
) -> c_int {
    // SAFETY: the caller's promise.
    let events = unsafe { &*channel }.events.clone();
    let hand_out = |notice: &Notice| *notice.debt.count.lock() += 1;
    let Ok(notice) = entry("ibv_get_cq_event", |_| events.next(hand_out)) else { return -1 };
    cq.write(notice.cq);
    cq_context.write(notice.cq_context);
    0
}
