//! Puts the events of the GPU and of the hosts into one order of time.
//!
//! A kernel's access is stamped before it is made, and may be told long after. It is then put at the
//! earliest place that is still free, which is still no later than the access itself.

use gin_preload::check::event::{Epoch, Event};
use rustc_hash::FxHashMap;

/// An event of a host starts its epoch, so within that it comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Teller {
    Host,
    Gpu,
}

#[derive(Default)]
pub struct Merge {
    waiting: Vec<((Epoch, Teller), Event)>,
    /// All before this epoch has been given out.
    given: Epoch,
    /// The latest place of each process's events from the GPU, which keep their order.
    latest: FxHashMap<u32, Epoch>,
}

impl Merge {
    pub fn add(&mut self, teller: Teller, event: Event) {
        let mut place = event.epoch.max(self.given);
        if teller == Teller::Gpu {
            let latest = self.latest.entry(event.process).or_default();
            place = place.max(*latest);
            *latest = place;
        }
        self.waiting.push(((place, teller), event));
    }

    /// Those before `epoch`. All that had been told when it began must have been added.
    pub fn before(&mut self, epoch: Epoch) -> impl Iterator<Item = Event> {
        self.given = epoch;
        self.waiting.sort_by_key(|&(place, _)| place);
        let count = self.waiting.partition_point(|&((place, _), _)| place < epoch);
        self.waiting.drain(..count).map(|(_, event)| event)
    }
}
