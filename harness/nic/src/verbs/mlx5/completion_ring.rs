//! A ring of completions in the program's memory.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use anyhow::{Result, anyhow};

use crate::core::{Completion, CompletionQueue, Refused};
use crate::verbs::events::Events;
use crate::verbs::hca::{Hca, NUMBER_MASK};
use crate::verbs::mlx5::cqe;
use crate::verbs::mlx5::umem::Place;

pub struct CompletionRing {
    pub queue: Arc<CompletionQueue>,
    pub ring: Place,
    entries: u64,
    is_collapsed: bool,
    /// The count of entries that the program has read, unless it has asked to be overrun.
    consumed: Option<Place>,
    written: u64,
    has_overflowed: bool,
    has_new_error: bool,
    pub subscriptions: Vec<Subscription>,
}

pub struct Subscription {
    pub events: Arc<Events<u64>>,
    pub cookie: u64,
}

/// The program's cookie may point to what it frees with the queue.
impl Drop for Subscription {
    fn drop(&mut self) {
        self.events.withdraw(|&cookie| cookie == self.cookie);
    }
}

impl CompletionRing {
    pub fn new(ring: Place, entries: u64, is_collapsed: bool, consumed: Option<Place>) -> Self {
        Self {
            // The poller empties this one, and it is the ring that can overflow.
            queue: CompletionQueue::new(usize::MAX, Box::new(|| {})),
            ring,
            entries,
            is_collapsed,
            consumed,
            written: 0,
            has_overflowed: false,
            has_new_error: false,
            subscriptions: Vec::new(),
        }
    }

    /// Tells subscribers of errors that have been written and settled.
    pub fn announce(&mut self) {
        if std::mem::take(&mut self.has_new_error) {
            self.subscriptions.iter().for_each(|it| it.events.raise(it.cookie));
        }
    }

    /// Starts writing the completions that have come. Its memory has to be settled afterwards.
    /// `note` tells each one's send ring, and gives that ring's user index unless it is gone.
    pub fn deliver(
        &mut self,
        hca: &Hca,
        number: u32,
        mut note: impl FnMut(&Completion) -> Option<u32>,
    ) -> Result<()> {
        let (mut run, mut first) = (Vec::new(), self.written);
        let limit = self.limit()?;
        while let Some(completion) = self.queue.poll() {
            if self.has_overflowed {
                continue;
            }
            if self.written >= limit {
                self.has_overflowed = true;
                self.write(first, &run)?;
                let overflow =
                    anyhow!("queue {number:#x} of {} entries has overflowed", self.entries);
                hca.nic().report(Refused::Completion, overflow);
                return Ok(());
            }
            let Some(user_index) = note(&completion) else { continue };
            if self.is_collapsed {
                run.clear();
            } else if self.written.is_multiple_of(self.entries) {
                self.write(std::mem::replace(&mut first, self.written), &std::mem::take(&mut run))?;
            }
            run.push(cqe::encode(&completion, user_index, self.written / self.entries % 2 == 1));
            self.written += 1;
            self.has_new_error |= completion.failure.is_some();
        }
        self.write(if self.is_collapsed { 0 } else { first }, &run)
    }

    /// How many entries there may ever have been.
    fn limit(&self) -> Result<u64> {
        let Some(Place { umem, address }) = &self.consumed else { return Ok(u64::MAX) };
        let mut record = [0; 4];
        // SAFETY: creation checked the place, which stays registered.
        unsafe { umem.memory.read(*address, &mut record) }?;
        let unread = (self.written as u32).wrapping_sub(u32::from_be_bytes(record)) & NUMBER_MASK;
        Ok((self.written + self.entries).saturating_sub(unread.into()))
    }

    /// Writes entries that do not wrap, in two copies however many they are. The first leaves each
    /// looking like the last lap's, because the bytes of one copy land in any order.
    fn write(&self, first: u64, run: &[[u8; cqe::BYTES]]) -> Result<()> {
        let address = self.ring.address + first % self.entries * cqe::BYTES as u64;
        let mut disguised = run.to_vec();
        disguised.iter_mut().for_each(|entry| entry[cqe::OWNER_BYTE] ^= 1);
        let (early, late, offset) = match run {
            [] => return Ok(()),
            [entry] => (&entry[..cqe::LAST_WORD], &entry[cqe::LAST_WORD..], cqe::LAST_WORD),
            _ => (disguised.as_flattened(), run.as_flattened(), 0),
        };
        let memory = &self.ring.umem.memory;
        // SAFETY: creation checked the ring, which stays registered until the poller has settled.
        unsafe {
            memory.write(address, early)?;
            fence(Ordering::Release);
            memory.write(address + offset as u64, late)
        }
    }
}
