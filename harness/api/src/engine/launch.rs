//! Starting the kernel on one rank's script.

use anyhow::{Result, ensure};
use gin_kernels::abi::{Code, Outcome};

use crate::model::transcript::device_code;
use crate::script::Write;
use crate::target::KernelLaunch;
use crate::{Api, Backend, Script, Test};

impl Test<'_> {
    /// Makes each destination the complement of the first thing that should arrive there.
    pub(crate) fn poison_destinations<'w>(
        &mut self,
        writes: impl IntoIterator<Item = &'w Write>,
    ) -> Result<()> {
        let mut first: Vec<&Write> = Vec::new();
        for write in writes {
            if !first.iter().any(|earlier| earlier.span.covers(write.span)) {
                first.push(write);
            }
        }
        for write in first.iter().rev().filter(|write| write.arrives) {
            let range = write.span.start()..write.span.start() + write.span.bytes;
            self.upload(write.span.allocation, range, &write.data, true)?;
        }
        Ok(())
    }

    /// Has the code that `script` runs compiled and loaded.
    pub(crate) fn prepare(&mut self, script: &Script) -> Result<()> {
        let (steps, gin) = (script.program().steps, script.dev_comm);
        let backend = if gin.contexts > 0 { Backend(gin.granted.backend) } else { Backend::NONE };
        self.doing("loading a kernel");
        let code = device_code(script.own_kernel()?, &steps);
        self.comm()?.prepare(backend, &code)
    }

    /// Makes sure that `script` is safe to launch, and prepares its code.
    pub(crate) fn admit(&mut self, script: &Script) -> Result<KernelLaunch> {
        let (program, kernel) = (script.program(), script.own_kernel()?);
        self.transcribe_launch(script, kernel);
        if !program.steps.is_empty() {
            let api = kernel.map_or(Api::Gin, |it| it.api);
            ensure!(
                api == script.dev_comm.api,
                "the case is at fault: a kernel of {api} is run with {}",
                script.dev_comm.api
            );
            self.validate(&program, script.dev_comm)?;
            script.entries().try_for_each(|entry| entry.check_modifiers())?;
            self.note_reach(&program.steps, script.dev_comm.granted.lsaSize.max(1) as usize);
            self.prepare(script)?;
        }
        Ok(KernelLaunch { dev_comm: script.dev_comm.id, kernel, program })
    }

    pub(crate) fn launch(&mut self, script: &Script) -> Result<Vec<Outcome>> {
        let launch = self.admit(script)?;
        if launch.program.steps.is_empty() {
            return Ok(Vec::new());
        }
        self.doing("running a kernel");
        self.job.launching();
        if launch.program.communicates() {
            self.job.communicating();
        }
        // SAFETY: `validate` has found everything that the steps name, and `own_kernel` that they are
        // the kernel's arguments.
        let outcomes = unsafe { self.comm()?.launch(&launch) }?;
        self.doing("checking a kernel's results");
        script.check_support(&outcomes).map(|()| outcomes)
    }
}

impl Script {
    /// Fails if the kernel could not carry out some step.
    pub(crate) fn check_support(&self, outcomes: &[Outcome]) -> Result<()> {
        ensure!(outcomes.len() == self.entries().count(), "the target lost a kernel's results");
        for (step, outcome) in self.entries().map(|entry| &entry.step).zip(outcomes) {
            ensure!(!outcome.unsupported, "the kernel was built without this call: {step:?}");
            ensure!(
                step.code != Code::Free || outcome.detail == 0,
                "the case is at fault: `records` has {} blocks that are outside the heap",
                outcome.detail
            );
        }
        Ok(())
    }
}
