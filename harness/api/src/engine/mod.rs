//! The engine, which runs a case on one rank. Writing a case needs nothing in here.
//!
//! A case's body says what to do and what should come of it. The engine has a [target](crate::target)
//! do it, keeps its own model of what memory and cells should then hold, and makes a
//! [`Finding`](crate::Finding) of each difference. It knows the other ranks and the supervisor only
//! through a [`Job`]. Its state is in the [`Test`] that the body gets, which belongs to one thread,
//! so there are no locks.
//!
//! # A case
//!
//! [`Engine::perform`] connects the case's own communicator, if it wants one. Then it runs the body
//! once for each point of the sweeps, and each time releases what the body has left. A case is in
//! one of these states:
//!
//! | state | entered by | what follows |
//! | --- | --- | --- |
//! | running | | A check that fails is recorded, and the body goes on. |
//! | skipped | The body returns a [`Skip`], or all its traffic stayed on its own rank. | What it made is released, and no further point runs. |
//! | abandoned | [`Test::abandon`] | Nothing more is released or closed. The worker is replaced. |
//! | failed | Any other error | Nothing is released, since a rank that tears down alone could hang. The worker reports the error and waits to be killed. |
//!
//! The engine gives no verdict and has no deadline. Rank 0's supervisor has both, and it learns of a
//! hang from the latest [`Activity`], from [`Job::launching`] and from the kernel's notes.
//!
//! # A launch
//!
//! A [`Script`](crate::Script) only records steps. [`Test::run`] takes it through these stages, and
//! `streams` does the same for work on streams.
//!
//! 1. **Poison** (`launch`). Each destination gets the complement of what should arrive there, and
//!    the device code is loaded. Then the ranks meet, so that no put overtakes a peer's poison.
//! 2. **Admit** (`validate`, `ignored`). A step that names something which does not exist, or has a
//!    modifier that it would ignore, is the case's error. Kernels check no index, so this is what
//!    makes a launch safe.
//! 3. **Launch**. The target runs the kernel, and gives an outcome for each step.
//! 4. **Judge** (`judge`). Each outcome is compared with what its step expected. The model learns
//!    what the script has changed: `model/cell_model` for cells, `model/image` for memory.
//! 5. **Audit** (`audit`). The ranks meet again. Then every cell and every byte, guard bands
//!    included, is compared with the model.
//!
//! Each comparison counts as a check. One that fails goes to [`Job::record`] at once, so that a later
//! hang cannot lose it, unless `model/reported` leaves it out as one of too many.
//!
//! # What is collective
//!
//! Every rank runs the same body, and must make these calls in the same order: whatever makes or
//! releases a communicator, an allocation, a window or a devComm; whatever runs a script or work on
//! streams, even if it is empty on this rank; barriers and all-gathers; and a skip. The order also
//! numbers the allocations, which is how a rank knows the pattern in a peer's window without asking.
//! Writing a script, reading or writing memory from the host, and a case's own checks are local.
//!
//! # A rehearsal
//!
//! [`Engine::rehearse`] runs the same body against a target that does nothing, and gives a
//! [`transcript`] of it. That tells which device code a case needs before any is compiled, and it is
//! what `repro` writes its program from. Scripts are admitted as ever, but no pattern is written
//! and no memory is compared. Kernels give zeros, so the findings mean nothing.

mod audit;
mod fitting;
mod ignored;
mod judge;
mod launch;
mod perform;
mod reach;
mod streams;
mod transcribe;
mod upload;
pub(crate) mod validate;

use std::sync::Arc;

pub use crate::job::{Activity, Job, Placement};
pub use crate::model::transcript;
use crate::target::{Comm, Target};
use crate::{Skip, Support, Test};

/// Runs one case on one rank, and then tells how it ended.
pub struct Engine<'a> {
    test: Test<'a>,
}

impl<'a> Engine<'a> {
    /// `comm` is the worker's communicator, which a case may replace.
    pub fn new(
        target: &'a dyn Target,
        job: Arc<dyn Job>,
        comm: &'a mut Option<Box<dyn Comm>>,
        seed: u64,
    ) -> Self {
        Self { test: Test::new(target, job, comm, seed) }
    }

    /// What a case's body would get, for work that is no case.
    pub fn test(&mut self) -> &mut Test<'a> {
        &mut self.test
    }

    /// Makes the case's devComms ask for no more than `support`.
    pub fn limit_to(&mut self, support: Support) {
        self.test.support = support;
    }

    /// Why the case found that it cannot run here, if it did.
    pub fn skipped(&self) -> Option<&Skip> {
        self.test.skipped.as_ref()
    }

    /// The most contexts that one of the case's devComms was granted.
    pub fn most_contexts(&self) -> Option<usize> {
        self.test.most_contexts
    }

    /// Whether the case has called [`Test::abandon`].
    pub fn has_abandoned(&self) -> bool {
        self.test.abandoned
    }
}
