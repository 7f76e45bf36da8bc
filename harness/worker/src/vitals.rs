//! What a black box shows of whether its worker gets on, waits in vain, or is only slow.

use gin_api::engine::Activity;

/// A GPU must have run a kernel this much longer before its waits count as tried again.
const RUN_TIME_NS: u64 = 10_000_000;

/// One reading. Only the comparison of two means anything.
#[derive(Clone, Debug, Default)]
pub struct Vitals {
    pub(crate) activity: Activity,
    pub(crate) events: u64,
    /// The soft NIC has an unfinished request, or something else will end by itself.
    pub(crate) is_under_way: bool,
    /// The case can only go on when its kernels have ended.
    pub(crate) awaits_kernels: bool,
    pub(crate) host_polls: u64,
    /// Those that are running.
    pub(crate) blocks: Vec<BlockVitals>,
}

/// The fields are those of the block's note.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BlockVitals {
    pub block: usize,
    pub moves: u64,
    pub seen: u64,
    pub idle_turns: u64,
    /// `None` unless the note proves that the block is in a wait with no time limit.
    pub run_time: Option<u64>,
}

impl BlockVitals {
    fn has_polled_since(&self, earlier: &Self) -> bool {
        let run_times = self.run_time.zip(earlier.run_time);
        self.idle_turns != earlier.idle_turns
            || run_times.is_some_and(|(now, then)| now.saturating_sub(then) >= RUN_TIME_NS)
    }
}

impl Vitals {
    pub fn has_moved_since(&self, earlier: &Self) -> bool {
        let marks = |it: &BlockVitals| (it.block, it.moves, it.seen);
        (&self.activity, self.events) != (&earlier.activity, earlier.events)
            || !self.blocks.iter().map(marks).eq(earlier.blocks.iter().map(marks))
    }

    /// Whether nothing is under way, and every running block has polled in vain since `earlier`.
    /// Nothing may have moved meanwhile.
    pub fn has_idled_since(&self, earlier: &Self) -> bool {
        let mut blocks = self.blocks.iter().zip(&earlier.blocks);
        !self.is_under_way && blocks.all(|(now, then)| now.has_polled_since(then))
    }

    /// Whether the case itself waits for those blocks, or has polled in vain since `earlier`.
    pub fn has_waited_since(&self, earlier: &Self) -> bool {
        self.awaits_kernels && !self.blocks.is_empty() || self.host_polls != earlier.host_polls
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use gin_kernels::abi::{Code, Note, Progress};

    use super::*;
    use crate::BlackBox;

    /// Whether a block that is in a wait, but for what `change` does to its note, has idled when a
    /// GPU has run it for another `nanoseconds`.
    fn has_idled(is_brief: bool, nanoseconds: u64, change: fn(&mut Note)) -> bool {
        let black_box = BlackBox::new().unwrap();
        black_box.set_brief_kernels(is_brief);
        let (progress, code) = (Progress::Running as u64, Code::Wait as u64);
        let mut note = Note { progress, code, ..Note::default() };
        change(&mut note);
        let [then, now] = [0, nanoseconds].map(|run_time| {
            let note = Note { runTime: run_time, ..note };
            // SAFETY: a note is nothing but 64-bit numbers.
            let words: [u64; size_of::<Note>() / 8] = unsafe { std::mem::transmute(note) };
            black_box.notes().iter().zip(words).for_each(|(cell, word)| cell.store(word, Relaxed));
            black_box.vitals()
        });
        !now.has_moved_since(&then) && now.has_idled_since(&then)
    }

    #[test]
    fn a_gpu_must_really_have_run_a_wait_that_has_no_limit() {
        assert!(has_idled(false, RUN_TIME_NS, |_| {}));
        assert!(!has_idled(true, RUN_TIME_NS - 1, |_| {}));
        assert!(!has_idled(true, u64::MAX, |note| note.duration = 1));
        assert!(!has_idled(true, u64::MAX, |note| note.code = Code::Fill as u64));
    }

    #[test]
    fn a_cases_own_kernel_may_be_computing_after_its_note_unless_it_is_brief() {
        assert!(!has_idled(false, u64::MAX, |note| note.line = 7));
        assert!(has_idled(true, RUN_TIME_NS, |note| note.line = 7));
    }
}
