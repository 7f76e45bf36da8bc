//! Running a whole case on one rank.

use anyhow::{Result, ensure};

use crate::engine::Engine;
use crate::model::transcript::Action;
use crate::skip::Skip;
use crate::{Case, CommOptions, GinUse, Needs, Score};

impl Engine<'_> {
    /// Runs `case` at every point of its sweeps.
    pub fn perform(&mut self, case: &Case) -> Result<Score> {
        let test = &mut self.test;
        let Needs { own_worker, own_communicator, contexts, gin, .. } = case.needs;
        test.least_contexts = contexts;
        test.job.ask_for_chaos(case.is_chaotic);
        test.job.expect_brief_kernels(case.has_brief_kernels);
        // The worker's communicator, while the case has its own.
        let mut set_aside = None;
        if own_communicator {
            test.doing("creating a communicator");
            if case.options != CommOptions::default() {
                test.transcribe(|| Action::Other("gives its communicator options"));
            }
            let own = test.target.connect(test.job.clone(), &case.options)?;
            set_aside = test.comm.replace(own);
        }
        for point in case.points() {
            test.transcribe(|| Action::Begin(point.clone()));
            test.point = point;
            if let Err(error) = (case.body)(test) {
                test.skipped = Some(error.downcast::<Skip>()?);
            }
            if test.abandoned {
                ensure!(
                    own_worker || own_communicator || test.has_findings(),
                    "the case is at fault: it spoils a shared communicator"
                );
            } else {
                test.release_all()?;
            }
            if test.skipped.is_some() {
                break;
            }
        }
        let is_between_ranks =
            matches!(gin, GinUse::Rail | GinUse::Full) && !case.is_about_own_rank;
        if is_between_ranks && test.skipped.is_none() {
            test.skipped = test.stayed_on_own_rank();
        }
        if own_communicator {
            test.job.barrier();
            let own = std::mem::replace(test.comm, set_aside);
            // Closing is part of the case, so that a hang or an error in it counts against the case.
            if let Some(own) = own.filter(|_| !test.abandoned) {
                test.doing("destroying the communicator");
                test.job.closing();
                own.close()?;
            }
        }
        Ok(std::mem::take(&mut test.score))
    }

    /// Runs `case` without moving or checking any data, and gives what it would have done. The
    /// target should be one that does nothing.
    pub fn rehearse(&mut self, case: &Case) -> Result<Vec<Action>> {
        self.test.transcript.replace(Some(Vec::new()));
        self.perform(case)?;
        Ok(self.test.transcript.take().unwrap_or_default())
    }
}
