//! Tells a thread that waits from one that reads.
//!
//! Loads are counted by thread and address, and not by site: a compiler may peel or unroll the loop.

use gin_preload::check::event::{Access, AccessKind, Site};
use rustc_hash::FxHashMap;

use crate::check::steps::step::{POLLED_BYTES, Repetition};

/// After this many loads, a thread spins on one of the library's words, or on a window. The second
/// is higher, since a program may well read the same data a few times.
pub(super) const LOADS_OF_A_WAIT: u32 = 4;
pub(super) const LOADS_OF_A_POLL: u32 = 32;
/// This many volatile or atomic loads are a poll, though it ends before it spins.
const STRONG_LOADS_OF_A_POLL: u32 = 3;
const MOST_COUNTS: usize = 1 << 16;

#[derive(Default)]
struct Loads {
    count: u32,
    /// The sites of the first two, until they show to be a poll's.
    early_sites: [Option<Site>; 2],
}

/// How often each thread of a process, or its host, has loaded each address since the process last
/// made a request.
#[derive(Default)]
pub(super) struct Spins(FxHashMap<(Option<u32>, u64), Loads>);

impl Spins {
    /// Tells `on_poll` of each site that this shows to be a poll's.
    pub fn of_kernel(
        &mut self,
        access: &Access,
        limit: u32,
        on_poll: impl FnMut(Site),
    ) -> Repetition {
        let Access { kind, address, bytes, site, thread, repeats, .. } = *access;
        let is_plain = kind == AccessKind::Load;
        if kind == AccessKind::Store || is_plain && repeats == 0 && u64::from(bytes) > POLLED_BYTES
        {
            return Repetition::First;
        }
        let loads = self.count(Some(thread), address, repeats);
        if loads.count >= if is_plain { limit } else { STRONG_LOADS_OF_A_POLL } {
            std::mem::take(&mut loads.early_sites)
                .into_iter()
                .flatten()
                .chain([site])
                .for_each(on_poll);
        } else if let Some(free) = loads.early_sites.iter_mut().find(|it| it.is_none()) {
            *free = Some(site);
        }
        repetition(loads.count, limit)
    }

    pub fn of_host(&mut self, address: u64) -> Repetition {
        repetition(self.count(None, address, 0).count, LOADS_OF_A_POLL)
    }

    fn count(&mut self, thread: Option<u32>, address: u64, repeats: u32) -> &mut Loads {
        if self.0.len() >= MOST_COUNTS {
            self.0.clear();
        }
        let loads = self.0.entry((thread, address)).or_default();
        loads.count = loads.count.saturating_add(repeats).saturating_add(1);
        loads
    }

    pub fn clear(&mut self) {
        if !self.0.is_empty() {
            self.0 = FxHashMap::default();
        }
    }
}

fn repetition(count: u32, limit: u32) -> Repetition {
    match count {
        1 => Repetition::First,
        _ if count < limit => Repetition::Again,
        _ => Repetition::Spin,
    }
}
