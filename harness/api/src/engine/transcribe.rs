//! Writing down what a case does, in a rehearsal.

use gin_kernels::Kernel;

use crate::model::transcript::{Action, Call, Launch};
use crate::{Entry, Script, Test};

impl Test<'_> {
    /// Says whether this is a rehearsal, in which case the action has been written down.
    pub(crate) fn transcribe(&self, action: impl FnOnce() -> Action) -> bool {
        self.transcript.borrow_mut().as_mut().map(|actions| actions.push(action())).is_some()
    }

    pub(crate) fn transcribe_launch(&self, script: &Script, kernel: Option<&'static Kernel>) {
        let call = |entry: &Entry| Call {
            step: entry.step,
            expect: entry.expect.clone(),
            writes: entry.writes.clone(),
            must_time_out: entry.must_time_out,
            optional: entry.optional,
            meaning: entry.meaning.clone(),
        };
        self.transcribe(|| {
            let blocks =
                script.blocks.iter().map(|block| block.iter().map(call).collect()).collect();
            Action::Launch(Launch {
                dev_comm: script.dev_comm.id,
                threads: script.threads,
                kernel,
                blocks,
            })
        });
    }
}
