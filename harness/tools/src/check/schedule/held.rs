//! The requests that the NICs hold, and the orders that release them within the contract.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use gin_nic::gate::{Order, RequestId, Route};
use rustc_hash::FxHashMap;

use crate::check::steps::{Key, Party, Request};

pub struct Pending {
    pub request: Rc<Request>,
    /// Numbers the job's requests in the order of posting.
    pub number: u64,
    pub since: Duration,
    pub is_completed: bool,
    pub is_delivered: bool,
    pub is_over: bool,
}

#[derive(Default)]
pub struct Held {
    pending: BTreeMap<Key, Pending>,
    posted: u64,
    /// The puts and signals that are not yet delivered, each with its key.
    routes: FxHashMap<(Party, Route), BTreeMap<RequestId, Key>>,
    pub orders: Vec<(Party, Order)>,
}

impl Held {
    pub fn all(&self) -> impl ExactSizeIterator<Item = &Pending> {
        self.pending.values()
    }

    pub fn is_over(&self, key: Key) -> bool {
        self.pending.get(&key).is_none_or(|it| it.is_over)
    }

    pub fn add(&mut self, request: &Rc<Request>, now: Duration) {
        let key = request.key;
        if !request.is_get() {
            self.routes.entry((key.0, request.route)).or_default().insert(key.1, key);
        }
        self.posted += 1;
        let (is_completed, is_delivered, is_over) = Default::default();
        let pending = Pending {
            request: request.clone(),
            number: self.posted,
            since: now,
            is_completed,
            is_delivered,
            is_over,
        };
        self.pending.insert(key, pending);
    }

    /// With all that its signal covers (rules 2 and 3).
    pub fn deliver(&mut self, key: Key) {
        let Some(Pending { request, is_delivered: false, .. }) = self.pending.get(&key) else {
            return;
        };
        let mut keys = Vec::new();
        if let Some(route) = self.routes.get_mut(&(key.0, request.route)) {
            if request.signal.is_some_and(|signal| signal.is_strong) {
                keys.extend(route.extract_if(..key.1, |_, _| true).map(|(_, earlier)| earlier));
            }
            keys.extend(request.signal.and_then(|signal| route.remove(&signal.attached_to?)));
            route.remove(&key.1);
            if route.is_empty() {
                self.routes.remove(&(key.0, request.route));
            }
        }
        for key in keys.into_iter().chain([key]) {
            self.pending.entry(key).and_modify(|it| it.is_delivered = true);
            self.orders.push((key.0, Order::Deliver(key.1)));
        }
    }

    /// A get is delivered first, and so is a put with no signal if `lands`.
    pub fn complete(&mut self, key: Key, lands: bool) {
        let Some(pending @ Pending { is_completed: false, .. }) = self.pending.get_mut(&key) else {
            return;
        };
        pending.is_completed = true;
        if pending.request.is_get() || lands && pending.request.signal.is_none() {
            self.deliver(key);
        }
        self.orders.push((key.0, Order::Complete(key.1)));
        self.retire(key);
    }

    /// Delivers and completes those of which `is_due` holds, and gives them.
    pub fn release(&mut self, is_due: impl Fn(&Pending) -> bool) -> Vec<Key> {
        let due: Vec<_> = self.all().filter(|it| is_due(it)).map(|it| it.request.key).collect();
        for &key in &due {
            self.deliver(key);
            self.complete(key, false);
        }
        due
    }

    pub fn note_over(&mut self, key: Key) {
        self.pending.entry(key).and_modify(|it| it.is_over = true);
        self.retire(key);
    }

    fn retire(&mut self, key: Key) {
        if self.pending.get(&key).is_some_and(|it| it.is_over && it.is_completed) {
            self.pending.remove(&key);
        }
    }

    pub fn forget(&mut self, party: Party) {
        self.pending.retain(|key, _| key.0 != party);
        self.routes.retain(|(poster, _), _| *poster != party);
    }

    /// How many requests have ever been posted.
    pub fn posted(&self) -> u64 {
        self.posted
    }
}
