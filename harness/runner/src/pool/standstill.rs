//! Finding that a group is at a **standstill**: every rank waits, and nothing can end the wait.
//!
//! Time alone cannot show that, because a machine may be as slow as it likes. So while a group says
//! nothing, rank 0 asks its spawners for the workers' [`Pulse`], and counts **rounds**. A round is over
//! when, since it began, on every rank
//!
//! - the case has been waiting: for its kernels, for the other ranks, or in a loop that tells of each poll;
//! - every running block has polled in vain, in a wait that has no time limit;
//! - every thread of the worker, the library's among them, has used the CPU or has wanted none;
//! - the soft NIC has been seen with no unfinished request, and with nothing else under way.
//!
//! A slow machine only makes a round longer. Whatever moves on any rank starts the count again: a
//! block's note, a cell that it waits for, an event of the NIC, a message from a worker.
//!
//! The CPU knows when a block only polls. A GPU does not, so there the block's note must name a wait,
//! and the GPU must really have run the kernel. Nothing of the kind is known of a real NIC, or of a
//! vendor's calls on the host and on streams. Hangs in those are left to the deadline.

use std::time::{Duration, Instant};

use crate::process::orders::Pulse;

/// The pause between the last answer and the next question.
const PAUSE: Duration = Duration::from_millis(50);
/// One round would do if no thread ever slept. These outlast the longest naps: half a second for
/// NCCL's threads, and as long between the software adapter's looks for a doorbell that is never rung.
pub const ROUNDS: u32 = 20;

pub struct Standstill {
    round: u64,
    /// How many rounds in a row have ended with nothing moved.
    idle_rounds: u32,
    /// How many ranks have yet to answer.
    awaited: usize,
    /// Whether all that have answered were idle, and nothing has moved since they were asked.
    are_all_idle: bool,
    next_question: Instant,
}

impl Default for Standstill {
    fn default() -> Self {
        let next_question = Instant::now() + PAUSE;
        Self { round: 1, idle_rounds: 0, awaited: 0, are_all_idle: false, next_question }
    }
}

impl Standstill {
    pub fn is_proven(&self) -> bool {
        self.idle_rounds >= ROUNDS
    }

    /// When the ranks are to be asked, unless some have yet to answer.
    pub fn next_question(&self) -> Option<Instant> {
        (self.awaited == 0).then_some(self.next_question)
    }

    /// Gives the round that the question to all `ranks` is about.
    pub fn ask(&mut self, ranks: usize) -> u64 {
        (self.awaited, self.are_all_idle) = (ranks, true);
        self.round
    }

    /// Takes in one rank's answer. Rank 0 alone knows whether that `waits_for_peers` on the host.
    pub fn hear(&mut self, pulse: Pulse, waits_for_peers: bool) {
        match pulse {
            Pulse::Moved => self.restart(),
            Pulse::Unsure => self.are_all_idle = false,
            Pulse::Idle { has_waited } => self.are_all_idle &= has_waited || waits_for_peers,
        }
        self.awaited = self.awaited.saturating_sub(1);
        self.next_question = Instant::now() + PAUSE;
        if self.awaited == 0 && std::mem::take(&mut self.are_all_idle) {
            self.idle_rounds += 1;
            self.round += 1;
        }
    }

    /// Something has moved.
    pub fn restart(&mut self) {
        (self.idle_rounds, self.are_all_idle) = (0, false);
        self.round += 1;
        self.next_question = Instant::now() + PAUSE;
    }
}
