//! Tells a thread that waits from one that reads.

use gin_preload::check::event::{Access, AccessKind, Site};
use rustc_hash::FxHashMap;

use crate::check::steps::step::Repetition;

/// After this many loads, a thread spins on one of the library's words, or on a window. The second
/// is higher, since a program may well read the same data a few times.
pub(super) const LOADS_OF_A_WAIT: u32 = 4;
pub(super) const LOADS_OF_A_POLL: u32 = 32;
/// The widest load of one thread.
pub(super) const WIDEST_LOAD: u64 = 16;
const MOST_COUNTS: usize = 1 << 16;

/// How often each thread of a process has made each load since the process last made a request.
#[derive(Default)]
pub(super) struct Spins(FxHashMap<(Option<Site>, u32, u64), u32>);

impl Spins {
    pub fn of_kernel(&mut self, access: &Access, limit: u32) -> Repetition {
        let Access { kind, address, bytes, site, thread, repeats, .. } = *access;
        let is_bulk = kind == AccessKind::Load && repeats == 0 && u64::from(bytes) > WIDEST_LOAD;
        if kind == AccessKind::Store || is_bulk {
            return Repetition::First;
        }
        self.count((Some(site), thread, address), repeats, limit)
    }

    pub fn of_host(&mut self, address: u64) -> Repetition {
        self.count((None, 0, address), 0, LOADS_OF_A_POLL)
    }

    fn count(&mut self, load: (Option<Site>, u32, u64), repeats: u32, limit: u32) -> Repetition {
        if self.0.len() >= MOST_COUNTS {
            self.clear();
        }
        let count = self.0.entry(load).or_default();
        *count = count.saturating_add(repeats).saturating_add(1);
        match *count {
            1 => Repetition::First,
            count if count < limit => Repetition::Again,
            _ => Repetition::Spin,
        }
    }

    pub fn clear(&mut self) {
        if !self.0.is_empty() {
            self.0 = FxHashMap::default();
        }
    }
}
