//! The rings in the program's memory: taking entries from a send queue, and writing completions.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering, fence};

use crate::core::{CompletionQueue, Failure, Memory, QueuePair, Refused, State, Verb, WorkRequest};
use anyhow::{Result, anyhow, ensure};

use crate::verbs::events::Events;
use crate::verbs::hca::{Hca, NUMBER_MASK};
use crate::verbs::mlx5::cqe::{self, Origin};
use crate::verbs::mlx5::wqe::{self, BLOCK_BYTES, Decoded, Expected};

/// Memory that the program has given the adapter for its queues.
pub struct Umem {
    pub start: u64,
    pub bytes: u64,
    pub memory: Arc<dyn Memory>,
}

/// A checked part of a [`Umem`], which it keeps registered.
pub struct Place {
    pub umem: Arc<Umem>,
    pub address: u64,
}

#[derive(Default)]
pub struct Queues {
    pub umems: HashMap<u32, Arc<Umem>>,
    pub completion_rings: HashMap<u32, CompletionRing>,
    pub send_rings: HashMap<u32, SendRing>,
}

pub struct SendRing {
    pub pair: Arc<QueuePair>,
    pub ring: Place,
    pub blocks: u16,
    /// The send counter of its doorbell record, in host memory.
    pub doorbell: Place,
    pub completion_ring: u32,
    pub user_index: u32,
    /// The command that made it, with what later ones have set.
    pub context: Vec<u8>,
    /// How many blocks have been taken, and how many the program has been told are free again.
    pub fetched: u16,
    pub completed: u16,
}

impl SendRing {
    /// How many blocks the doorbell has announced that have not been taken.
    pub fn announced(&self) -> u16 {
        // SAFETY: creation checked that this is an aligned word of registered host memory.
        let record = unsafe { AtomicU32::from_ptr(self.doorbell.address as *mut u32) };
        (u32::from_be(record.load(Ordering::Acquire)) as u16).wrapping_sub(self.fetched)
    }

    /// Splits `into` at the end of the ring, and says where each part is read from.
    pub fn reads<'a>(&self, into: &'a mut [u8]) -> impl Iterator<Item = (u64, &'a mut [u8])> {
        let start = usize::from(self.fetched % self.blocks) * BLOCK_BYTES;
        let (before, after) =
            into.split_at_mut(into.len().min(usize::from(self.blocks) * BLOCK_BYTES - start));
        let parts = [(self.ring.address + start as u64, before), (self.ring.address, after)];
        parts.into_iter().filter(|(_, part)| !part.is_empty())
    }

    /// Whether `announced` more blocks may be taken now.
    pub fn check_room(&self, announced: u16) -> Result<()> {
        let state = self.pair.state();
        ensure!(
            matches!(state, State::ReadyToSend | State::Error),
            "the doorbell was rung in state {state}"
        );
        let held = u32::from(self.fetched.wrapping_sub(self.completed)) + u32::from(announced);
        ensure!(
            held <= self.blocks.into(),
            "the send queue has overflowed: the doorbell leaves {held} entries unfinished, and it holds {}",
            self.blocks
        );
        Ok(())
    }

    /// Posts the entries in `blocks`.
    pub fn post(&mut self, hca: &Hca, mut blocks: &[u8], rings: &HashMap<u32, CompletionRing>) {
        let completion_queue = &|number| Some(rings.get(&number)?.queue.clone());
        while !blocks.is_empty() {
            let expected =
                Expected { pair: self.pair.number, index: self.fetched, completion_queue };
            let Decoded { work, opcode, blocks: count } = match wqe::decode(blocks, &expected) {
                Ok(decoded) => decoded,
                Err(error) => return self.refuse(hca, (blocks.len() / BLOCK_BYTES) as u16, error),
            };
            let id = Origin { index: self.fetched, opcode, blocks: count as u8 }.id();
            // It fails only if the queue pair has just been reset, which drops its requests anyway.
            let _ = hca.adapter.post(&self.pair, WorkRequest { id, ..work });
            self.fetched = self.fetched.wrapping_add(count as u16);
            blocks = &blocks[count * BLOCK_BYTES..];
        }
    }

    /// Fails the next entry, and flushes the other `announced` blocks, which cannot be trusted.
    pub fn refuse(&mut self, hca: &Hca, announced: u16, error: anyhow::Error) {
        let index = self.fetched;
        if self.pair.state() != State::Error {
            hca.nic().report(Refused::SendEntry { index, queue_pair: self.pair.number }, error);
        }
        for block in 0..announced.min(self.blocks) {
            let id = Origin { index: index.wrapping_add(block), opcode: 0, blocks: 1 }.id();
            // Before it can send, a queue pair gives no completion.
            let _ = hca
                .adapter
                .post(&self.pair, WorkRequest::new(id, Verb::Malformed(Failure::LocalOperation)));
        }
        self.fetched = index.wrapping_add(announced);
    }
}

pub struct CompletionRing {
    pub queue: Arc<CompletionQueue>,
    pub ring: Place,
    pub entries: u64,
    pub is_collapsed: bool,
    /// The count of entries that the program has read, unless it has asked to be overrun.
    pub consumed: Option<Place>,
    pub written: u64,
    pub has_overflowed: bool,
    pub has_new_error: bool,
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
    /// Tells subscribers of errors that have been written and settled.
    pub fn announce(&mut self) {
        if std::mem::take(&mut self.has_new_error) {
            self.subscriptions.iter().for_each(|it| it.events.raise(it.cookie));
        }
    }

    /// Starts writing the completions that have come. Its memory has to be settled afterwards.
    pub fn deliver(
        &mut self,
        hca: &Hca,
        number: u32,
        senders: &mut HashMap<u32, SendRing>,
    ) -> Result<()> {
        let (mut run, mut first) = (Vec::new(), self.written);
        let limit = self.limit()?;
        while let Some(completion) = self.queue.poll() {
            let Some(sender) = senders.get_mut(&completion.pair) else { continue };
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
            let origin = Origin::of(completion.id);
            sender.completed = origin.index.wrapping_add(origin.blocks.into());
            if self.is_collapsed {
                run.clear();
            } else if self.written.is_multiple_of(self.entries) {
                self.write(std::mem::replace(&mut first, self.written), &std::mem::take(&mut run))?;
            }
            run.push(cqe::encode(
                &completion,
                sender.user_index,
                self.written / self.entries % 2 == 1,
            ));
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
