//! Running a whole case on one rank.

use anyhow::{Result, ensure};

use crate::skip::Skip;
use crate::transcript::Action;
use crate::{Case, CommOptions, GinUse, Needs, Score, Test};

impl Test<'_> {
    /// Runs `case` at every point of its sweeps.
    pub fn perform(&mut self, case: &Case) -> Result<Score> {
        let Needs { own_worker, own_communicator, contexts, gin, .. } = case.needs;
        self.least_contexts = contexts;
        self.job.ask_for_chaos(case.is_chaotic);
        // The worker's communicator, while the case has its own.
        let mut set_aside = None;
        if own_communicator {
            self.doing("creating a communicator");
            if case.options != CommOptions::default() {
                self.transcribe(|| Action::Other("gives its communicator options"));
            }
            let own = self.target.connect(self.job.clone(), &case.options)?;
            set_aside = self.comm.replace(own);
        }
        for point in case.points() {
            self.transcribe(|| Action::Begin(point.clone()));
            self.point = point;
            if let Err(error) = (case.body)(self) {
                self.skipped = Some(error.downcast::<Skip>()?);
            }
            if self.abandoned {
                ensure!(
                    own_worker || own_communicator || self.has_findings(),
                    "the case is at fault: it spoils a shared communicator"
                );
            } else {
                self.release_all()?;
            }
            if self.skipped.is_some() {
                break;
            }
        }
        let is_between_ranks =
            matches!(gin, GinUse::Rail | GinUse::Full) && !case.is_about_own_rank;
        if is_between_ranks && self.skipped.is_none() {
            self.skipped = self.stayed_on_own_rank();
        }
        if own_communicator {
            self.job.barrier();
            let own = std::mem::replace(self.comm, set_aside);
            // Closing is part of the case, so that a hang or an error in it counts against the case.
            if let Some(own) = own.filter(|_| !self.abandoned) {
                self.doing("destroying the communicator");
                own.close()?;
            }
        }
        Ok(std::mem::take(&mut self.score))
    }
}
