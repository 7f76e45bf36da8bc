//! A gate before the relaxed transport, by which `gin-tests check` chooses the schedule.
//!
//! The gate holds each request, and tells of it in a [`Notice`]. A request then takes two steps, each
//! on an [`Order`] and in either sequence: the library learns that it is *complete*, and it is
//! *delivered* at the peer. A put that completes first leaves a copy of its source in the gate, as a
//! network would have it on the wire. The gate itself decides nothing.

mod held;
mod message;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Condvar, Mutex};

use crate::core::Request;
use crate::gin::{Endpoint, Operation};
use held::Held;
pub use message::{
    ContextsId, GroupId, Notice, Order, Place, Posted, RequestId, Route, Signalling, Transfer,
};

pub struct Gate {
    tell: Box<dyn Fn(Notice) + Send + Sync>,
    last_id: AtomicU64,
    /// Those that have been posted since the last orders. The library's thread waits for no copy.
    arrived: Mutex<Vec<(RequestId, Held)>>,
    requests: Mutex<Requests>,
    closings: Mutex<Closings>,
    answered: Condvar,
}

#[derive(Default)]
struct Requests {
    held: HashMap<RequestId, Held>,
    /// Those that have a step under way.
    moving: Vec<RequestId>,
    copied_bytes: u64,
}

#[derive(Default)]
struct Closings {
    asked: u64,
    answered: u64,
}

impl Gate {
    pub fn new(tell: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        Self {
            tell: Box::new(tell),
            last_id: AtomicU64::new(0),
            arrived: Mutex::default(),
            requests: Mutex::default(),
            closings: Mutex::default(),
            answered: Condvar::new(),
        }
    }

    pub(crate) fn tell(&self, notice: Notice) {
        (self.tell)(notice);
    }

    fn next_id(&self) -> RequestId {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Takes `operation` in place of `endpoint`. An Inc and an Add of 1 differ only in `is_inc`.
    pub fn hold(
        &self,
        endpoint: &Arc<Endpoint>,
        route: Route,
        operation: Operation,
        is_inc: bool,
    ) -> Request {
        let id = self.next_id();
        let handle = Request::new(id);
        let held = Held::new(endpoint.clone(), route, operation, handle.clone());
        self.arrived.lock().push((id, held));
        self.tell(Notice::Posted(Posted::of(id, route, Some(operation), is_inc)));
        handle
    }

    /// A flush has nothing to hold, but it has taken a slot of the library's queue.
    pub(crate) fn note_flush(&self, route: Route) {
        self.tell(Notice::Posted(Posted::of(self.next_id(), route, None, false)));
    }

    /// Waits until nothing is on its way to this process or from it, so that no request fails
    /// merely because it was held.
    pub fn drain(&self) {
        let mut closings = self.closings.lock();
        closings.asked += 1;
        let turn = closings.asked;
        self.tell(Notice::Closing);
        self.answered.wait_while(&mut closings, |closings| closings.answered < turn);
    }

    /// Starts what `orders` ask for, and finishes what it can. While it gives `true`, steps are
    /// under way, and it must be called again soon.
    pub fn carry_out(&self, orders: &[Order]) -> bool {
        let Requests { held, moving, copied_bytes } = &mut *self.requests.lock();
        held.extend(self.arrived.lock().drain(..));
        for &order in orders {
            let (Order::Complete(id) | Order::Deliver(id)) = order else {
                self.closings.lock().answered += 1;
                self.answered.notify_all();
                continue;
            };
            let Some(request) = held.get_mut(&id) else { continue };
            match order {
                Order::Complete(_) => request.complete(copied_bytes),
                _ => request.deliver(copied_bytes),
            }
            moving.push(id);
        }
        moving.retain(|id| {
            let Some(request) = held.get_mut(id) else { return false };
            let is_moving = request.review(|| self.tell(Notice::Over(*id)));
            if request.is_finished() {
                held.remove(id);
            }
            is_moving
        });
        !moving.is_empty()
    }
}
