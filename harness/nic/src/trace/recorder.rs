//! The latest events and the unfinished requests, in memory that another process may read.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::trace::event::WORDS;
use crate::trace::{TraceEvent, Tracepoint, What};

const EVENTS: u64 = 1 << 16;
const OPEN_SLOTS: u64 = 256;

#[repr(C)]
struct Slot([AtomicU64; WORDS]);

impl Slot {
    fn store(&self, words: [u64; WORDS]) {
        self.0.iter().zip(words).for_each(|(cell, word)| cell.store(word, Relaxed));
    }

    fn load(&self) -> Option<TraceEvent> {
        TraceEvent::from_words(std::array::from_fn(|i| self.0[i].load(Relaxed)))
    }
}

/// Only atomics, and empty when zeroed. An event that is being written may be read torn.
#[repr(C)]
pub struct Recorder {
    recorded: AtomicU64,
    open_count: AtomicU64,
    /// How many of [`UnderWay`](crate::trace::UnderWay) there are.
    pub(super) under_way: AtomicU64,
    /// A sample of the NIC's unfinished requests: of a reliable queue pair's, only the oldest.
    open: [Slot; OPEN_SLOTS as usize],
    events: [Slot; EVENTS as usize],
}

impl Recorder {
    pub(crate) fn record(&self, event: TraceEvent) {
        let index = self.recorded.fetch_add(1, Relaxed) % EVENTS;
        self.events[index as usize].store(event.to_words());
        let open = self.open_slot(event);
        match event.kind {
            _ if event.what == What::Descriptor => {}
            Tracepoint::Send => {
                self.open_count.fetch_add(1, Relaxed);
                if event.queue_pair == 0 && open.load().is_none() {
                    open.store(event.to_words());
                }
            }
            Tracepoint::Completion => {
                self.open_count.fetch_sub(1, Relaxed);
                if open.load().is_some_and(|sent| sent.request == event.request) {
                    open.store([0; WORDS]);
                }
            }
            _ => {}
        }
    }

    fn open_slot(&self, event: TraceEvent) -> &Slot {
        let name = if event.queue_pair == 0 { event.request } else { event.queue_pair.into() };
        &self.open[(name % OPEN_SLOTS) as usize]
    }

    /// The request's completion frees the slot again.
    pub(crate) fn note_oldest(&self, event: TraceEvent) {
        let open = self.open_slot(event);
        if open.load().is_none() {
            open.store(TraceEvent { time: crate::trace::now(), ..event }.to_words());
        }
    }

    /// How many events there have been.
    pub fn recorded(&self) -> u64 {
        self.recorded.load(Relaxed)
    }

    /// Those of events `start..end` that have not been overwritten.
    pub fn between(&self, start: u64, end: u64) -> Vec<TraceEvent> {
        let kept = start.max(end.saturating_sub(EVENTS))..end;
        kept.filter_map(|index| self.events[(index % EVENTS) as usize].load()).collect()
    }

    /// The events from `next` on, and how many of them were overwritten. Moves `next` past them.
    pub fn since(&self, next: &mut u64) -> (Vec<TraceEvent>, u64) {
        let start = std::mem::replace(next, self.recorded());
        let events = self.between(start, *next);
        // The count lies in memory that the recording program may have overwritten.
        let lost = next.saturating_sub(start) - events.len() as u64;
        (events, lost)
    }

    /// Whether a request is unfinished, or anything else is under way.
    pub fn is_busy(&self) -> bool {
        self.open_count.load(Relaxed) > 0 || self.under_way.load(Relaxed) > 0
    }

    /// How many requests are unfinished, and the oldest of them.
    pub fn unfinished(&self, at_most: usize) -> (u64, Vec<TraceEvent>) {
        let mut sample: Vec<_> = self.open.iter().filter_map(Slot::load).collect();
        sample.sort_by_key(|event| event.request);
        sample.truncate(at_most);
        (self.open_count.load(Relaxed), sample)
    }
}
