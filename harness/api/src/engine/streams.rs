//! The states of a launch, for work that is queued on streams.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use gin_kernels::abi::Outcome;
use gin_nic::trace::UnderWay;

use crate::model::transcript::Action;
use crate::stream_work::{Queued, Work};
use crate::target::Address;
use crate::target::stream_call::{CollectiveKind, Operation, StreamCall};
use crate::test::Reach;
use crate::{StreamWork, Test};

impl Test<'_> {
    /// Brings every rank to the point at which it may queue `work`.
    pub(crate) fn begin(&mut self, work: &StreamWork) -> Result<Vec<StreamCall>> {
        let calls = self.checked_calls(work)?;
        self.poison_destinations(work.scripts().flat_map(|it| &it.writes).chain(&work.writes))?;
        self.host_barrier();
        Ok(calls)
    }

    pub(crate) fn announce(&self, calls: &[StreamCall]) {
        if calls.iter().any(StreamCall::communicates) {
            self.job.communicating();
        }
    }

    pub(crate) fn wait_for_streams(&mut self, activity: &str) -> Result<Vec<Outcome>> {
        self.doing(activity);
        self.job.launching();
        let outcomes = self.gin_host()?.synchronize();
        self.doing("checking a stream's results");
        outcomes
    }

    pub(crate) fn finish(&mut self, work: StreamWork) -> Result<()> {
        // Kernels that run side by side share their notes, where one's wait can hide the other's work.
        let kernels = work.queued.iter().filter(|it| matches!(it.work, Work::Kernel(_)));
        let streams = HashSet::<_>::from_iter(kernels.map(|it| it.stream));
        let hidden = (streams.len() > 1).then(UnderWay::begin);
        let mut outcomes = self.wait_for_streams("waiting for a stream")?.into_iter();
        drop(hidden);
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
    pub(crate) fn checked_calls(&mut self, work: &StreamWork) -> Result<Vec<StreamCall>> {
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
