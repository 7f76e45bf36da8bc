//! A shared receive queue: receives that any of several queue pairs may take.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::core::{Alarm, Domain, PostError, Receive};

#[derive(Default)]
struct Waiting {
    receives: VecDeque<Receive>,
    /// 0 unless it is armed.
    limit: u32,
}

pub struct SharedReceives {
    /// That of its receives' keys, which need not be its queue pairs'.
    pub(crate) domain: Domain,
    depth: u64,
    waiting: Mutex<Waiting>,
    on_limit: Alarm,
}

impl SharedReceives {
    pub fn new(domain: Domain, depth: u64, on_limit: Alarm) -> Arc<Self> {
        Arc::new(Self { domain, depth, waiting: Mutex::default(), on_limit })
    }

    pub fn post(&self, receive: Receive) -> Result<(), PostError> {
        let receives = &mut self.waiting.lock().receives;
        if receives.len() as u64 >= self.depth {
            return Err(PostError::Full(self.depth));
        }
        receives.push_back(receive);
        Ok(())
    }

    /// Has `on_limit` told, once, when a message leaves fewer than `limit` receives.
    pub fn arm(&self, limit: u32) {
        self.waiting.lock().limit = limit;
    }

    pub fn limit(&self) -> u32 {
        self.waiting.lock().limit
    }

    pub(crate) fn take(&self) -> Option<Receive> {
        let mut waiting = self.waiting.lock();
        let receive = waiting.receives.pop_front()?;
        if waiting.receives.len() < waiting.limit as usize {
            waiting.limit = 0;
            drop(waiting);
            (self.on_limit)();
        }
        Some(receive)
    }
}
