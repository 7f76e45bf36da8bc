//! Staying beside the program until all of it has ended, and giving the verdict.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use gin_api::Finding;
use gin_nic::core::{Activity, say};
use gin_provider::facts::host_name;
use gin_report::exit::Exit;
use gin_report::formats::timeline::Timeline;
use rustix::process::Signal;
use signal_hook::low_level::signal_name;

use crate::exec::account::Account;
use crate::exec::coverage::Coverage;
use crate::exec::program::Program;
use crate::exec::signals::{Order, Signals};
use crate::exec::stage::Start;
use gin_preload::journal::{Entry, Journal, Note};
use gin_preload::recorders;
use gin_preload::shared_file::SharedFile;

const PERIOD: Duration = Duration::from_millis(20);
/// The launcher ends all ranks when one exits. This lets the others say their part first.
const TIME_TO_SPEAK: Duration = Duration::from_secs(1);
/// How long processes get to end by themselves, after a signal or after the program's own.
const TIME_TO_END: Duration = Duration::from_secs(2);
/// As that of `timeout`, the command.
pub(crate) const TIMED_OUT: u8 = 124;

/// How one run of the program has ended.
#[derive(Clone, Copy)]
pub(crate) enum End {
    Exited(ExitStatus),
    Signalled(Signal),
    TimedOut(Duration),
    /// The caller had seen enough.
    Stopped,
}

pub(crate) struct Watch {
    /// Exec's own. The program may start others.
    pub rank: usize,
    pub journal: Journal,
    pub recorders: Option<SharedFile>,
    pub timeline: Option<Timeline>,
    pub timeout: Option<Duration>,
    pub coverage: Coverage,
    /// By rank.
    pub accounts: BTreeMap<usize, Account>,
}

impl Watch {
    /// Runs the program until it ends or `should_stop`, and leaves none of its processes.
    pub fn attend(
        &mut self,
        Start { mut commands, own_ranks: _kept }: Start,
        signals: &mut Signals,
        should_stop: &dyn Fn() -> bool,
    ) -> Result<End> {
        commands.iter_mut().for_each(|command| signals.hand_down(command));
        let mut program = Program::start(commands)?;
        let end = self.await_end(&mut program, signals, should_stop)?;
        match end {
            End::Exited(_) => {
                self.let_end(&mut program)?;
                let left = program.kill_all();
                if left > 0 {
                    say(&format!(
                        "note: exec has ended {left} of the program's processes, which outlived it"
                    ));
                }
                self.catch_up()?;
            }
            End::Signalled(signal) => {
                // These come first, because a launcher soon follows its signal with SIGKILL.
                program.signal_all(signal);
                self.timeline = None;
                self.tell_refusals();
                self.let_end(&mut program)?;
            }
            End::TimedOut(limit) => {
                self.timeline = None;
                self.tell_states(limit);
                thread::sleep(TIME_TO_SPEAK);
            }
            // All at once, so that no rank lives to complain of another's end.
            End::Stopped => program.signal_all(Signal::KILL),
        }
        Ok(end)
    }

    /// Exec's exit status.
    pub fn verdict(&self, end: End) -> u8 {
        match end {
            End::Exited(status) => self.verdict_after(status),
            End::Signalled(signal) => Exit::Interrupted(signal.as_raw()).code(),
            End::TimedOut(_) => TIMED_OUT,
            End::Stopped => Exit::Failed.code(),
        }
    }

    /// What the NIC has refused, as a report has it.
    pub fn refusals(&self) -> Vec<Finding> {
        let each = self.accounts.iter().flat_map(|(&rank, account)| {
            account.violations().map(move |it| Finding::of_nic_refusal(rank, it.clone()))
        });
        each.collect()
    }

    fn await_end(
        &mut self,
        program: &mut Program,
        signals: &mut Signals,
        should_stop: &dyn Fn() -> bool,
    ) -> Result<End> {
        let start = Instant::now();
        loop {
            thread::sleep(PERIOD);
            let status = program.reap();
            self.catch_up()?;
            for order in signals.pending() {
                match order {
                    Order::End(signal) => return Ok(End::Signalled(signal)),
                    Order::PassOn(signal) => program.signal(signal),
                }
            }
            if let Some(status) = status {
                return Ok(End::Exited(status));
            }
            if should_stop() {
                return Ok(End::Stopped);
            }
            if let Some(limit) = self.timeout.filter(|&limit| start.elapsed() >= limit) {
                return Ok(End::TimedOut(limit));
            }
        }
    }

    fn let_end(&mut self, program: &mut Program) -> Result<()> {
        let start = Instant::now();
        while !program.is_all_gone() && start.elapsed() < TIME_TO_END {
            thread::sleep(PERIOD);
            self.catch_up()?;
        }
        Ok(())
    }

    /// Takes in the new notes and events.
    fn catch_up(&mut self) -> Result<()> {
        for entry in self.journal.new_entries()? {
            self.take_in(entry)?;
        }
        let Some(timeline) = &mut self.timeline else { return Ok(()) };
        for (&rank, account) in &mut self.accounts {
            if let Some(recorder) = account.recorder {
                let (events, lost) = recorder.since(&mut account.traced);
                timeline.events(rank, &events, lost)?;
            }
        }
        Ok(())
    }

    fn take_in(&mut self, Entry { rank, note }: Entry) -> Result<()> {
        let account = self.accounts.entry(rank).or_default();
        match note {
            Note::Finding(finding) => account.add_finding(finding),
            Note::Nic(Activity::Failed { request, failure }) => {
                account.add_failure(request, failure)
            }
            Note::Nic(Activity::Connected) => self.coverage.has_connected = true,
            Note::Nic(Activity::Posted) => self.coverage.has_posted = true,
            Note::Communicator(communicator) => self.coverage.add_communicator(communicator),
            Note::OtherNccl(other) => self.coverage.other_nccl = Some(other),
            Note::Recording if account.recorder.is_some() => {}
            Note::Recording => {
                let file = self.recorders.as_ref().context("a rank records events unasked")?;
                account.recorder = Some(recorders::open(&file.path(), rank)?);
                if let Some(timeline) = self.timeline.as_mut().filter(|_| rank != self.rank) {
                    timeline.name_rank(rank, &host_name())?;
                }
            }
        }
        Ok(())
    }

    /// The program's own failure stands. Its success does only if exec has no objection.
    fn verdict_after(&self, status: ExitStatus) -> u8 {
        let has_refusals = self.tell_refusals();
        if let Some(signal) = status.signal() {
            let name = signal_name(signal).unwrap_or("a signal");
            say(&format!("rank {}: the program was ended by {name}", self.rank));
            return Exit::Interrupted(signal).code();
        }
        let objections = self.coverage.objections();
        // A program that has failed may not have got as far as the network.
        let label = if status.success() { "error" } else { "note" };
        objections.iter().for_each(|objection| say(&format!("{label}: {objection}")));
        match status.code() {
            Some(0) if !has_refusals && objections.is_empty() => Exit::Passed.code(),
            Some(0) | None => Exit::Failed.code(),
            Some(code) => code as u8,
        }
    }

    /// Says whether there were any.
    fn tell_refusals(&self) -> bool {
        let refused: Vec<_> = self.accounts.iter().filter(|(_, it)| it.has_refusals()).collect();
        for (rank, account) in &refused {
            say(&format!("error: rank {rank}: {}", account.refusals()));
        }
        !refused.is_empty()
    }

    fn tell_states(&mut self, limit: Duration) {
        self.accounts.entry(self.rank).or_default();
        for (rank, account) in &self.accounts {
            let seconds = limit.as_secs_f64();
            say(&format!("rank {rank}: timed out after {seconds} s; {}", account.state()));
        }
    }
}
