//! Running a rank's [`StreamWork`], at once or as a graph, with the checks that every launch gets.

use std::mem::discriminant;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::model::transcript::Action;
use crate::target::stream_call::{Operation, StreamCall};
use crate::target::{GraphId, KernelLaunch};
use crate::{Script, StreamWork, Test};

/// Long enough for a kernel to have reached its wait, even on a GPU that ranks share.
const TIME_TO_START: Duration = Duration::from_millis(50);

/// Captured [`StreamWork`].
pub struct Graph {
    id: GraphId,
    calls: Vec<StreamCall>,
}

impl Test<'_> {
    /// Skips the case unless this communicator takes the host-side one-sided calls. Collective.
    pub fn require_host_puts(&mut self) -> Result<()> {
        let mine = self.gin_host()?.has_host_puts()?;
        if self.all_gather(&[mine.into()]).concat().contains(&0) {
            return self.skip_unsupported(
                "needs host-side puts, which the library does not offer on this NIC",
            );
        }
        Ok(())
    }

    /// Queues each rank's work, waits for it, and checks all cells and all memory. Collective.
    pub fn run_streams(&mut self, work: StreamWork) -> Result<()> {
        let calls = self.begin(&work)?;
        self.doing("queuing calls on a stream");
        self.announce(&calls);
        // SAFETY: `begin` has found everything that the calls name.
        unsafe { self.gin_host()?.enqueue(&calls) }?;
        self.finish(work)
    }

    /// Captures `work`, of stream 0 alone, and runs none of it. Collective.
    pub fn capture(&mut self, work: StreamWork) -> Result<Graph> {
        let calls = self.checked_calls(&work)?;
        let on_one_stream = calls.iter().all(|call| call.stream == 0);
        ensure!(on_one_stream, "the case is at fault: a graph is captured on stream 0 alone");
        self.host_barrier();
        self.doing("capturing a graph");
        // SAFETY: `checked_calls` has found everything that the calls name.
        let id = unsafe { self.gin_host()?.capture(&calls) }?;
        self.graphs.push(id);
        Ok(Graph { id, calls })
    }

    /// As [`Test::run_streams`], by launching `graph`. `work` repeats the captured calls. Only its
    /// scripts' steps may differ, which kernels read from memory.
    pub fn replay(&mut self, graph: &Graph, work: StreamWork) -> Result<()> {
        let calls = self.begin(&work)?;
        let is_same = calls.iter().map(shape).eq(graph.calls.iter().map(shape));
        ensure!(is_same, "the case is at fault: a replay has other calls than its graph");
        self.doing("launching a graph");
        self.announce(&calls);
        // SAFETY: as in `run_streams`, and the calls have the graph's shape.
        unsafe { self.gin_host()?.launch_graph(graph.id, &calls) }?;
        self.finish(work)
    }

    /// Runs `body` while stream 0 is being captured, and drops the graph. The outer error says that
    /// the capture was spoiled though `body` succeeded.
    pub fn while_capturing<T>(
        &mut self,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Result<T>> {
        self.transcribe(|| Action::Other("captures a graph"));
        self.gin_host()?.set_capturing(true)?;
        let result = body(self);
        self.doing("ending a capture");
        let ended = self.gin_host()?.set_capturing(false);
        if result.is_ok() { ended.map(|()| result) } else { Ok(result) }
    }

    /// Makes a call that the library should refuse, and gives its answer. Nothing waits for a call
    /// that it takes, so the case must then [`Test::abandon`] the communicator.
    pub fn offer(&mut self, operation: Operation) -> Result<()> {
        use Operation::{Put, Signal, Wait};
        let is_one_sided = matches!(operation, Put(_) | Signal(..) | Wait(_));
        ensure!(is_one_sided, "the case is at fault: only one-sided calls can be offered");
        self.transcribe(|| Action::Other("makes a host-side call"));
        self.doing("making a call that should be refused");
        self.job.communicating();
        // SAFETY: these calls reach memory only through windows, which the library looks up.
        unsafe { self.gin_host()?.enqueue(&[StreamCall { stream: 0, operation }]) }
    }

    /// Aborts the communicator while `script` waits for something that never comes. The check is
    /// that its kernel then ends. Collective.
    pub fn abort_during(&mut self, script: Script) -> Result<()> {
        let mut work = StreamWork::default();
        work.kernel(script);
        let calls = self.begin(&work)?;
        self.announce(&calls);
        // SAFETY: as in `run_streams`.
        unsafe { self.gin_host()?.enqueue(&calls) }?;
        thread::sleep(self.patience(TIME_TO_START));
        self.host_barrier();
        self.abandon();
        self.doing("aborting the communicator");
        self.job.launching();
        self.gin_host()?.abort()?;
        self.wait_for_streams("waiting for a kernel, after an abort")?;
        self.tally(None);
        Ok(())
    }
}

/// What a graph fixes of a call.
fn shape(call: &StreamCall) -> impl PartialEq + '_ {
    let launch = call.kernel().map(|KernelLaunch { dev_comm, kernel, program }| {
        (dev_comm, kernel, &program.block_ends, program.threads)
    });
    (discriminant(&call.operation), launch)
}
