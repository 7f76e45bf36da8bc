//! Running a rank's [`StreamWork`], at once or as a graph, with the checks that every launch gets.

use std::mem::discriminant;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use gin_kernels::abi::Outcome;

use crate::skip::Reach;
use crate::stream_call::{CollectiveKind, Operation, StreamCall};
use crate::stream_work::{Queued, Work};
use crate::target::{Address, GraphId, KernelLaunch};
use crate::transcript::Action;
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

    /// Brings every rank to the point at which it may queue `work`.
    fn begin(&mut self, work: &StreamWork) -> Result<Vec<StreamCall>> {
        let calls = self.checked_calls(work)?;
        self.poison_destinations(work.scripts().flat_map(|it| &it.writes).chain(&work.writes))?;
        self.host_barrier();
        Ok(calls)
    }

    fn announce(&self, calls: &[StreamCall]) {
        if calls.iter().any(StreamCall::communicates) {
            self.job.communicating();
        }
    }

    fn wait_for_streams(&mut self, activity: &str) -> Result<Vec<Outcome>> {
        self.doing(activity);
        self.job.launching();
        let outcomes = self.gin_host()?.synchronize();
        self.doing("checking a stream's results");
        outcomes
    }

    fn finish(&mut self, work: StreamWork) -> Result<()> {
        let mut outcomes = self.wait_for_streams("waiting for a stream")?.into_iter();
        let mut dev_comms = Vec::new();
        for queued in work.queued {
            let Work::Kernel(script) = queued.work else { continue };
            let own = Vec::from_iter(outcomes.by_ref().take(script.entries().count()));
            script.check_support(&own)?;
            dev_comms.extend(Some(script.dev_comm).filter(|it| !dev_comms.contains(it)));
            self.judge(script, &own)?;
        }
        work.writes.into_iter().try_for_each(|write| self.assume(write.span, write.data))?;
        self.audit(&dev_comms, Duration::ZERO)
    }

    /// The calls as a target takes them, once it is sure that they stay inside their memory.
    fn checked_calls(&mut self, work: &StreamWork) -> Result<Vec<StreamCall>> {
        self.transcribe(|| Action::Other("queues work on a stream"));
        let checked = |queued: &Queued| {
            let operation = match &queued.work {
                Work::Library(operation) => {
                    self.admit_call(operation).map(|()| operation.clone())?
                }
                Work::Kernel(script) => {
                    let launch = self.admit(script)?;
                    ensure!(
                        !launch.program.steps.is_empty(),
                        "the case is at fault: a kernel is empty"
                    );
                    Operation::Kernel(launch)
                }
            };
            Ok(StreamCall { stream: queued.stream, operation })
        };
        work.queued.iter().map(checked).collect()
    }

    fn admit_call(&mut self, operation: &Operation) -> Result<()> {
        let is_in_window = |address: Address, bytes: u64| {
            let holds = |start, size| start <= address && address - start + bytes <= size;
            self.windows.iter().any(|window| holds(window.address(), window.bytes))
        };
        let (is_inside, peer) = match operation {
            Operation::Put(put) => {
                let bytes = put.count * put.data_type.bytes().unwrap_or(0);
                let window = self.windows.iter().find(|window| window.handle == put.window);
                let fits = window.is_some_and(|window| put.offset + bytes <= window.bytes);
                (fits && is_in_window(put.src, bytes), put.signal.peer)
            }
            Operation::Signal(signal, _) => (true, signal.peer),
            Operation::Collective(call) => {
                let (part, all) = (4 * call.count, 4 * call.count * self.ranks() as u64);
                let (read, written) = match call.kind {
                    CollectiveKind::AllGather => (part, all),
                    CollectiveKind::AllToAll => (all, all),
                    CollectiveKind::AllReduce => (part, part),
                };
                (
                    is_in_window(call.src, read) && is_in_window(call.dst, written),
                    self.next() as i32,
                )
            }
            _ => return Ok(()),
        };
        ensure!(is_inside, "the case is at fault: a host-side call reaches outside its windows");
        let reach = if peer == self.rank() as i32 { Reach::OwnRank } else { Reach::OtherRank };
        self.reach = self.reach.max(reach);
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
