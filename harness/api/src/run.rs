//! Running a script on all ranks, with the checks that every launch gets.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use gin_kernels::abi::Outcome;

use crate::expect::Verdict;
use crate::image::{Difference, Image};
use crate::script::Write;
use crate::transcript::Action;
use crate::{Allocation, DevComm, Finding, Kind, Script, Test};

/// How long the host waits for data that nothing announces.
const ARRIVAL_PATIENCE: Duration = Duration::from_secs(3);

impl Test<'_> {
    pub fn script(&self, gin: DevComm) -> Script {
        Script::new(gin, self.seed, self.rank(), self.prev())
    }

    /// Runs each rank's script, then checks all cells and all memory. Collective. A rank whose
    /// script has no steps launches no kernel.
    pub fn run(&mut self, script: Script) -> Result<()> {
        let gin = script.dev_comm;
        let patience = if script.unannounced { ARRIVAL_PATIENCE } else { Duration::ZERO };
        self.run_without_audit(script)?;
        self.audit(&[gin], patience)
    }

    /// Once all ranks are done, checks the cells of `dev_comms` and all memory.
    pub(crate) fn audit(&mut self, dev_comms: &[DevComm], patience: Duration) -> Result<()> {
        self.host_barrier();
        if let Some(error) = self.comm()?.async_error()? {
            return Err(error).context("the communicator has an asynchronous error");
        }
        dev_comms.iter().try_for_each(|&gin| self.audit_cells(gin))?;
        self.check_memory(patience)
    }

    /// Runs each rank's script with only the checks that it states itself, and does not wait for
    /// other ranks to finish.
    pub fn run_without_audit(&mut self, script: Script) -> Result<()> {
        self.poison_destinations(&script.writes)?;
        self.prepare(&script)?;
        self.host_barrier();
        let outcomes = self.launch(&script)?;
        self.judge(script, &outcomes)
    }

    /// Makes the checks that `script` states, and notes what it has changed.
    pub(crate) fn judge(&mut self, script: Script, outcomes: &[Outcome]) -> Result<()> {
        for (entry, outcome) in script.entries().zip(outcomes) {
            let verdicts = entry.judge(outcome, self.seed);
            if let Some(names) = entry.outcomes {
                self.count_outcome(names, &verdicts);
            }
            if !entry.optional {
                verdicts.into_iter().for_each(|verdict| self.tally(verdict));
            }
        }
        self.cells.learn(&script);
        for write in script.writes {
            self.assume(write.span, write.data)?;
        }
        Ok(())
    }

    /// Corrupt data tells nothing about which way a race went, so it is counted apart.
    fn count_outcome(&mut self, names: [&str; 2], verdicts: &[Verdict]) {
        let found = || verdicts.iter().flatten();
        let is_corrupt = found().any(|it| it.kind == Kind::WrongBytes);
        let seen =
            if is_corrupt { "corrupt data" } else { names[usize::from(found().count() > 0)] };
        for name in names {
            self.score.outcomes.entry(name.into()).or_default();
        }
        *self.score.outcomes.entry(seen.into()).or_default() += 1;
    }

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

    /// Compares every allocation with its image, giving late data `patience` to come.
    pub(crate) fn check_memory(&mut self, patience: Duration) -> Result<()> {
        let deadline = Instant::now() + patience;
        for index in 0..self.images.len() {
            let Image { allocation, layers } = &self.images[index];
            let (allocation, patient) = (allocation.serial, !patience.is_zero());
            if self.transcribe(|| Action::Compare { allocation, layers: layers.clone(), patient }) {
                continue;
            }
            let difference = loop {
                let comm = self.comm.as_deref().ok_or_else(crate::test::disconnected)?;
                match self.images[index].compare(comm, self.seed)? {
                    Some(_) if Instant::now() < deadline => thread::sleep(Duration::from_millis(2)),
                    settled => break settled,
                }
            };
            let allocation = self.images[index].allocation;
            self.tally(difference.map(|difference| self.explain(allocation, difference)));
        }
        Ok(())
    }

    fn explain(&self, allocation: Allocation, mut wrong: Difference) -> Finding {
        wrong.author.take_if(|author| *author == self.rank());
        let Difference { first, seen, expected, count, .. } = wrong;
        let windows = || self.windows.iter().filter(|window| window.allocation == allocation);
        let nearest = windows().rfind(|window| window.start() <= first).or(windows().next());
        let place = nearest.map(|window| Place {
            window: window.name,
            offset: first as i64 - window.start() as i64,
        });
        let in_guard =
            nearest.is_some_and(|it| !(it.start()..it.start() + it.bytes).contains(&first));
        let byte =
            place.map_or(format!("byte {first} of an allocation"), |Place { window, offset }| {
                format!("{window}[{offset}]{}", if in_guard { ", in a guard band," } else { "" })
            });
        let message = format!(
            "from the host: {byte} is {seen:#04x}, expected {expected:#04x}; {count} {} wrong",
            if count == 1 { "byte" } else { "bytes" }
        );
        wrong.finding("host", place, in_guard, message)
    }
}
