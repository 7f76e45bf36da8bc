//! Pairs the slots that a kernel fills in one queue with the requests that the NIC then gets.
//!
//! The library's proxy takes the slots in turn, and makes one call of the NIC for each.

use std::collections::VecDeque;

use gin_nic::gate::{Posted, RequestId, Transfer};
use gin_preload::check::event::Epoch;
use rustc_hash::FxHashMap;

use crate::check::steps::step::Issue;

pub(super) struct Pair {
    pub posted: Posted,
    /// `None` if the kernel was not watched.
    pub issue: Option<Issue>,
    /// The put with no signal that the same thread made last on this queue.
    pub after_put: Option<RequestId>,
}

#[derive(Default)]
pub(super) struct Queue {
    /// By slot.
    issued: FxHashMap<u32, VecDeque<Issue>>,
    posted: VecDeque<(Posted, Epoch)>,
    next_slot: u32,
    size: u32,
    /// How many seconds have struck since a request was last paired, with others waiting.
    seconds_waited: u32,
    /// The epoch of the last request that went without its issue, until an issue comes again.
    blind_since: Option<Epoch>,
    /// By thread.
    bare_puts: FxHashMap<u32, RequestId>,
}

impl Queue {
    /// Whether an issue of that epoch is for a request that has gone on without it.
    pub fn has_passed(&self, epoch: Epoch) -> bool {
        self.blind_since.is_some_and(|since| epoch < since)
    }

    pub fn issue(&mut self, slot: u32, issue: Issue) {
        self.blind_since = None;
        self.issued.entry(slot).or_default().push_back(issue);
    }

    pub fn post(&mut self, posted: Posted, epoch: Epoch, size: u32) {
        self.size = size.max(1);
        self.posted.push_back((posted, epoch));
    }

    pub fn note_second(&mut self) {
        self.seconds_waited += u32::from(!self.posted.is_empty());
    }

    /// The next request, once its issue has been told or has been waited for long enough.
    pub fn pair(&mut self) -> Option<Pair> {
        let &(posted, epoch) = self.posted.front()?;
        let issue = self.issued.get_mut(&self.next_slot).and_then(VecDeque::pop_front);
        if issue.is_none() {
            if self.blind_since.is_none() && self.seconds_waited < 2 {
                return None;
            }
            self.blind_since = Some(epoch);
        }
        self.posted.pop_front();
        (self.next_slot, self.seconds_waited) = ((self.next_slot + 1) % self.size, 0);
        Some(Pair {
            posted,
            issue,
            after_put: issue.and_then(|it| self.follow(it.thread, &posted)),
        })
    }

    fn follow(&mut self, thread: u32, posted: &Posted) -> Option<RequestId> {
        if matches!(posted.transfer, Transfer::Put { .. }) && posted.signal.is_none() {
            self.bare_puts.insert(thread, posted.id)
        } else {
            self.bare_puts.remove(&thread)
        }
    }
}
