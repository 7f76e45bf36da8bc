//! NVSHMEM's calls on a stream, at once or as a graph, with the checks that every launch gets.

use std::mem::discriminant;
use std::time::Duration;

use anyhow::{Result, ensure};
use gin_kernels::abi::{Outcome, SignalOp};

use crate::model::transcript::Action;
use crate::script::Write;
use crate::shmem::Flags;
use crate::target::{HostSignalUpdate, HostTransfer, ShmemCall, peer_number};
use crate::test::Reach;
use crate::{Data, Script, Span, Test};

enum Queued {
    Call(ShmemCall),
    Kernel(Script),
}

/// What one rank queues on its stream, in order.
#[derive(Default)]
pub struct OnStream {
    queued: Vec<Queued>,
    /// All that the calls name.
    spans: Vec<Span>,
    peers: Vec<usize>,
    /// Those that no kernel's script tells of.
    writes: Vec<Write>,
    awaited: Vec<Flags>,
    nbi: bool,
}

impl OnStream {
    /// Whether later transfers use the forms that do not block.
    pub fn nbi(&mut self, nbi: bool) -> &mut Self {
        self.nbi = nbi;
        self
    }

    pub fn put(&mut self, pe: usize, dst: Span, src: Span) {
        let transfer = self.transfer(pe, dst, src);
        self.call(ShmemCall::Put(transfer, None));
    }

    pub fn put_signal(&mut self, pe: usize, dst: Span, src: Span, flag: Flags, op: SignalOp) {
        let (transfer, update) = (self.transfer(pe, dst, src), self.update(flag, op));
        self.call(ShmemCall::Put(transfer, Some(update)));
    }

    pub fn get(&mut self, pe: usize, dst: Span, src: Span) {
        let transfer = self.transfer(pe, dst, src);
        self.call(ShmemCall::Get(transfer));
    }

    /// Sets the first word of `flag` to its value, or adds that.
    pub fn signal(&mut self, pe: usize, flag: Flags, op: SignalOp) {
        let update = self.update(flag, op);
        self.peers.push(pe);
        self.call(ShmemCall::Signal { update, pe: peer_number(pe) });
    }

    /// Waits for the first word of `flag` to reach its value, which it must have in the end. The
    /// flag starts afresh in each round of a graph.
    pub fn wait(&mut self, flag: Flags) {
        self.spans.push(flag.words.at(0, 8));
        self.awaited.push(flag);
        self.writes.push(Write { span: flag.words, data: flag.data(), arrives: false });
        self.call(ShmemCall::Wait { signal: flag.words.address(), at_least: flag.value });
    }

    pub fn quiet(&mut self) {
        self.call(ShmemCall::Quiet);
    }

    pub fn barrier(&mut self) {
        self.call(ShmemCall::Barrier);
    }

    pub fn kernel(&mut self, script: Script) {
        self.queued.push(Queued::Kernel(script));
    }

    /// `data` has arrived in `span` once the stream is idle. Only the host checks.
    pub fn expect_afterwards(&mut self, span: Span, data: Data) {
        self.writes.push(Write { span, data, arrives: true });
    }

    fn call(&mut self, call: ShmemCall) {
        self.queued.push(Queued::Call(call));
    }

    fn transfer(&mut self, pe: usize, dst: Span, src: Span) -> HostTransfer {
        assert_eq!(dst.bytes, src.bytes, "{} and {} differ in length", dst.name, src.name);
        self.spans.extend([dst, src]);
        self.peers.push(pe);
        let (bytes, pe, nbi) = (dst.bytes, peer_number(pe), self.nbi);
        HostTransfer { dst: dst.address(), src: src.address(), bytes, pe, nbi }
    }

    fn update(&mut self, flag: Flags, op: SignalOp) -> HostSignalUpdate {
        self.spans.push(flag.words.at(0, 8));
        HostSignalUpdate { signal: flag.words.address(), value: flag.value, op }
    }

    fn scripts(&self) -> impl Iterator<Item = &Script> {
        self.queued.iter().filter_map(|queued| match queued {
            Queued::Kernel(script) => Some(script),
            Queued::Call(_) => None,
        })
    }
}

impl Test<'_> {
    /// Queues each rank's work and a quiet, waits for them, and checks all memory. Collective.
    pub fn run_on_stream(&mut self, work: OnStream) -> Result<()> {
        let calls = self.shmem_calls(&work)?;
        self.get_ready_for(&work, "waiting for a stream")?;
        // SAFETY: `shmem_calls` has found everything that the calls name.
        let outcomes = unsafe { self.shmem_host()?.run_on_stream(&calls) }?;
        self.judge_stream(work, outcomes)
    }

    /// Captures the first of `rounds` as a graph, and launches that once for each, with the checks of
    /// [`Test::run_on_stream`]. The rounds may differ only in their kernels' arguments. Collective.
    pub fn run_as_graph(&mut self, rounds: Vec<OnStream>) -> Result<()> {
        let Some(first) = rounds.first() else { return Ok(()) };
        let captured = self.shmem_calls(first)?;
        self.host_barrier();
        self.doing("capturing a graph");
        // SAFETY: as in `run_on_stream`.
        let graph = unsafe { self.shmem_host()?.capture_graph(&captured) }?;
        for work in rounds {
            let calls = self.shmem_calls(&work)?;
            let is_same = calls.iter().map(shape).eq(captured.iter().map(shape));
            ensure!(is_same, "the case is at fault: a round has other calls than its graph");
            self.get_ready_for(&work, "waiting for a graph")?;
            // SAFETY: as in `run_on_stream`, and the calls have the graph's shape.
            let outcomes = unsafe { self.shmem_host()?.run_graph(graph, &calls) }?;
            self.judge_stream(work, outcomes)?;
        }
        Ok(())
    }

    /// The calls as a target takes them, once it is sure that they stay inside their memory.
    fn shmem_calls(&mut self, work: &OnStream) -> Result<Vec<ShmemCall>> {
        self.transcribe(|| Action::Other("queues work on a stream"));
        let windows = &self.session()?.windows;
        let is_symmetric = |span: &Span| windows.iter().any(|window| window.covers(*span));
        ensure!(
            work.spans.iter().all(is_symmetric) && work.peers.iter().all(|&pe| pe < self.ranks()),
            "the case is at fault: a call on a stream names memory or a PE that does not exist"
        );
        let reach = |&pe: &usize| if pe == self.rank() { Reach::OwnRank } else { Reach::OtherRank };
        self.reach = work.peers.iter().map(reach).fold(self.reach, Reach::max);
        let admit = |queued: &Queued| match queued {
            Queued::Call(call) => Ok(call.clone()),
            Queued::Kernel(script) => {
                ensure!(script.own_kernel()?.is_some(), "the case is at fault: a kernel is empty");
                self.admit(script).map(ShmemCall::Kernel)
            }
        };
        work.queued.iter().map(admit).chain([Ok(ShmemCall::Quiet)]).collect()
    }

    fn get_ready_for(&mut self, work: &OnStream, activity: &str) -> Result<()> {
        self.poison_destinations(work.scripts().flat_map(|it| &it.writes).chain(&work.writes))?;
        for flag in &work.awaited {
            self.write(flag.words, Flags { value: flag.start, ..*flag }.data())?;
        }
        self.host_barrier();
        self.doing(activity);
        self.job.launching();
        self.job.communicating();
        Ok(())
    }

    fn judge_stream(&mut self, work: OnStream, outcomes: Vec<Outcome>) -> Result<()> {
        self.doing("checking a stream's results");
        let mut outcomes = outcomes.into_iter();
        for queued in work.queued {
            let Queued::Kernel(script) = queued else { continue };
            let own = Vec::from_iter(outcomes.by_ref().take(script.entries().count()));
            script.check_support(&own)?;
            self.judge(script, &own)?;
        }
        work.writes.into_iter().try_for_each(|write| self.assume(write.span, write.data))?;
        self.audit(&[], Duration::ZERO)
    }
}

/// What a graph fixes of a call.
fn shape(call: &ShmemCall) -> impl PartialEq + '_ {
    let launch = call.kernel().map(|it| (it.kernel, &it.program.block_ends, it.program.threads));
    (discriminant(call), launch)
}
