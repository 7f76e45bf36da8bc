//! Starting the kernel on one rank's script.

use anyhow::{Result, ensure};
use gin_kernels::abi::{Code, Outcome};

use crate::{Script, Test};

impl Test<'_> {
    pub(crate) fn launch(&mut self, script: &Script) -> Result<Vec<Outcome>> {
        let program = script.program();
        if program.steps.is_empty() {
            return Ok(Vec::new());
        }
        self.validate(&program, script.dev_comm)?;
        script.entries().try_for_each(|entry| entry.check_modifiers())?;
        self.note_reach(&program.steps, script.dev_comm.granted.lsaSize.max(1) as usize);
        self.doing("running a kernel");
        self.job.launching();
        // SAFETY: `validate` has found everything that the steps name.
        let outcomes = unsafe { self.comm()?.launch(script.dev_comm.id, &program) }?;
        self.doing("checking a kernel's results");
        for (step, outcome) in program.steps.iter().zip(&outcomes) {
            ensure!(!outcome.unsupported, "the kernel was built without this call: {step:?}");
            ensure!(
                step.code != Code::Free || outcome.detail == 0,
                "the case is at fault: `records` has {} blocks that are outside the heap",
                outcome.detail
            );
        }
        Ok(outcomes)
    }
}
