//! A group: one worker on every rank, which share a communicator.

use std::time::{Duration, Instant};

use gin_api::{Cause, Finding, Score, Skip};
use gin_report::events::Output;
use gin_worker::Survey;
use gin_worker::protocol::{Bytes, Message};

use crate::pool::deadline::{Cutoff, Deadline};
use crate::pool::diagnosis::{explain_cutoff, explain_deaths};
use crate::pool::member::Member;
use crate::pool::standstill::Standstill;
use crate::process::orders::{Notice, WorkerState};

/// For one run of the compiler.
const COMPILER_LIMIT: Duration = Duration::from_secs(1800);

/// What came of one command to all workers.
#[derive(Default)]
pub struct TaskResult {
    /// Empty on success. The rank to look at first comes first.
    pub findings: Vec<Finding>,
    pub score: Score,
    /// Each rank's answer to a survey.
    pub surveys: Vec<(usize, Survey)>,
    /// Why the case found that it cannot run here.
    pub skipped: Option<Skip>,
    /// The most contexts that the library granted one of the case's devComms.
    pub contexts: Option<usize>,
    pub output: Vec<Output>,
    /// A worker holds a communicator that cannot be closed.
    pub abandoned: bool,
}

impl TaskResult {
    /// Whether a worker died by a signal. Nothing but a known defect may excuse that.
    pub fn has_crashed(&self) -> bool {
        self.findings.iter().any(is_death_by_signal)
    }
}

fn is_death_by_signal(finding: &Finding) -> bool {
    finding.cause == Cause::Crash && finding.fields.contains_key("signal")
}

pub struct WorkerGroup {
    pub(crate) members: Vec<Member>,
    pub(crate) result: TaskResult,
    /// A worker has failed or died, so the command cannot finish.
    pub(crate) broken: bool,
    /// `None` where the NIC's work cannot be seen.
    pub(crate) standstill: Option<Standstill>,
    latest_launch: Option<Instant>,
    in_kernel: usize,
    /// When a worker last told of its compilers, and how many workers are still compiling.
    compiled_at: Option<Instant>,
    compiling: usize,
    gathering: usize,
    closing: usize,
    done: usize,
    /// When a worker last said that it was done.
    done_at: Option<Instant>,
    ended: usize,
}

impl WorkerGroup {
    pub fn new(ranks: usize) -> Self {
        Self {
            members: vec![Member::default(); ranks],
            result: TaskResult::default(),
            broken: false,
            standstill: None,
            latest_launch: None,
            in_kernel: 0,
            compiled_at: None,
            compiling: 0,
            gathering: 0,
            closing: 0,
            done: 0,
            done_at: None,
            ended: 0,
        }
    }

    pub(crate) fn begin_command(&mut self) {
        self.members.iter_mut().for_each(|it| (it.is_closing, it.done) = (false, false));
        (self.closing, self.done) = (0, 0);
        self.standstill.iter_mut().for_each(Standstill::restart);
    }

    pub(crate) fn is_done(&self) -> bool {
        self.done == self.members.len()
    }

    /// When the last worker finished the command, if all have.
    pub(crate) fn done_at(&self) -> Option<Instant> {
        self.done_at.filter(|_| self.is_done())
    }

    fn is_sound(&self) -> bool {
        !self.broken && self.result.findings.is_empty()
    }

    /// Whether it could take a command now.
    pub(crate) fn is_ready(&self) -> bool {
        self.is_done() && self.is_sound()
    }

    /// Whether its case has found nothing, and has only its communicator left to close.
    pub(crate) fn is_closing(&self) -> bool {
        self.closing == self.members.len() && self.is_sound()
    }

    /// When the command that began at `start` is overdue, and by which limit. Compiling is no part
    /// of a case, so the time starts again after it.
    pub fn deadline(&self, start: Instant, limit: Deadline) -> (Instant, Duration) {
        let start = self.compiled_at.map_or(start, |compiled| compiled.max(start));
        if self.compiling > 0 {
            return (start + COMPILER_LIMIT, COMPILER_LIMIT);
        }
        limit.next(start, self.running_since())
    }

    /// The latest launch on any rank, if some rank's kernel is running.
    pub fn running_since(&self) -> Option<Instant> {
        self.latest_launch.filter(|_| self.in_kernel > 0)
    }

    /// A finding for each worker that is known to have died by a signal.
    pub(crate) fn crashes(&self) -> impl Iterator<Item = Finding> {
        explain_deaths(&self.members).into_iter().filter(is_death_by_signal)
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ended == self.members.len()
    }

    /// Takes in a notice. If that completes an all-gather, gives what the ranks brought, less the
    /// empty parts at the end.
    pub fn note(&mut self, rank: usize, notice: Notice) -> Option<Vec<Bytes>> {
        let (member, result) = (&mut self.members[rank], &mut self.result);
        if let Some(standstill) = &mut self.standstill {
            match notice {
                Notice::Pulse(pulse) => standstill.hear(pulse, member.waits_for_peers()),
                Notice::Said(_) => standstill.restart(),
                _ => {}
            }
        }
        match notice {
            Notice::Said(Message::Gather(bytes)) => {
                self.gathering += usize::from(member.gathering.replace(bytes).is_none())
            }
            Notice::Said(Message::Found(mut finding)) => {
                finding.rank = rank;
                result.findings.push(finding);
            }
            Notice::Said(Message::Surveyed(survey)) => result.surveys.push((rank, survey)),
            Notice::Said(Message::Skipped(skip)) => result.skipped = Some(skip),
            Notice::Said(Message::Contexts(granted)) => result.contexts = Some(granted),
            Notice::Said(Message::Compiling { done, total }) => {
                self.compiling -=
                    usize::from(std::mem::replace(&mut member.is_compiling, done < total));
                self.compiling += usize::from(member.is_compiling);
                self.compiled_at = Some(Instant::now());
            }
            Notice::Said(Message::KernelStarted) => {
                self.in_kernel += usize::from(!std::mem::replace(&mut member.is_in_kernel, true));
                self.latest_launch = Some(Instant::now());
            }
            Notice::Said(Message::KernelEnded) => {
                self.in_kernel -= usize::from(std::mem::take(&mut member.is_in_kernel))
            }
            Notice::Said(Message::Closing) => {
                self.closing += usize::from(!std::mem::replace(&mut member.is_closing, true))
            }
            Notice::Said(Message::Abandoned) => result.abandoned = true,
            Notice::Said(Message::Done(score)) => {
                self.done += usize::from(!std::mem::replace(&mut member.done, true));
                self.done_at = Some(Instant::now());
                result.score += score;
            }
            Notice::Said(Message::Failed(mut finding)) => {
                finding.rank = rank;
                result.findings.push(finding);
                self.broken = true;
            }
            Notice::Ended(ending) => {
                self.ended += usize::from(member.ending.replace(ending).is_none());
                self.broken = true;
            }
            Notice::Printed(text) if !text.trim().is_empty() => {
                result.output.push(Output { rank, text })
            }
            Notice::Inspected(state) => member.inspection = Some(state),
            Notice::Printed(_) | Notice::Traced { .. } | Notice::Pulse(_) | Notice::Present => {}
        }
        (self.gathering == self.members.len() && !self.broken).then(|| {
            self.gathering = 0;
            let mut all: Vec<_> =
                self.members.iter_mut().flat_map(|it| it.gathering.take()).collect();
            all.truncate(
                all.iter().rposition(|bytes| !bytes.0.is_empty()).map_or(0, |last| last + 1),
            );
            all
        })
    }

    /// What the workers were doing when the job was halted, `elapsed` into the command. Killing a worker
    /// can take longer than the launcher waits, so this needs only their inspections.
    pub(crate) fn conclude_interrupted(mut self, elapsed: Duration) -> TaskResult {
        for member in &mut self.members {
            let state = member.ending.take().or(member.inspection.take());
            member.is_silent = state.is_none();
            // Like a stopped worker, a silent one is what the others were waiting for.
            member.ending =
                state.or(Some(WorkerState { was_stopped: true, ..WorkerState::default() }));
        }
        self.conclude(Some(Cutoff::Interruption(elapsed)))
    }

    /// The result of the command.
    pub fn conclude(&mut self, cutoff: Option<Cutoff>) -> TaskResult {
        let mut result = std::mem::take(&mut self.result);
        result.findings.sort_by_key(|finding| (std::cmp::Reverse(finding.cause), finding.rank));
        let mut first = explain_deaths(&self.members);
        if let Some(cutoff) = cutoff.filter(|_| first.is_empty()) {
            first = explain_cutoff(&self.members, cutoff);
        }
        result.findings.splice(0..0, first);
        result.output.sort_by_key(|output| output.rank);
        result
    }
}
