//! After every launch, each signal and counter must hold what the scripts said, or else 0, and each
//! allocation what its image has.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use gin_kernels::abi::{Cell, Code, Step};

use crate::model::image::{Difference, Image, Place};
use crate::model::transcript::Action;
use crate::{Allocation, DevComm, Finding, Kind, Test, counter, name_of_cell, signal};

impl Test<'_> {
    /// Once all ranks are done, checks the cells of `dev_comms` and all memory.
    pub(crate) fn audit(&mut self, dev_comms: &[DevComm], patience: Duration) -> Result<()> {
        self.host_barrier();
        if let Some(error) = self.comm()?.async_error()? {
            return Err(error).context("the communicator has an asynchronous error");
        }
        dev_comms.iter().try_for_each(|&gin| self.audit_cells(gin))?;
        self.check_memory(patience)
    }

    /// Checks every cell of every context of `gin`, and every VA signal.
    fn audit_cells(&mut self, gin: DevComm) -> Result<()> {
        let mut audit = self.script(gin);
        for context in 0..gin.contexts as u32 {
            for ids in gin.signal_ids() {
                self.cells.cover(&mut audit, context, signal(0), ids);
            }
            for ids in gin.counter_ids() {
                self.cells.cover(&mut audit, context, counter(0), ids);
            }
        }
        for window in self.signal_windows.iter().filter(|_| gin.contexts > 0) {
            self.cells.cover(&mut audit, 0, window.cell(0), 0..window.bytes);
        }
        let outcomes = self.launch(&audit)?;
        for (entry, outcome) in audit.entries().zip(outcomes) {
            match entry.step.code {
                Code::Audit if outcome.value > 0 => {
                    self.report_stray(gin, &entry.step, !outcome.detail, outcome.value)?
                }
                Code::Audit => self.tally(None),
                _ => entry
                    .judge(&outcome, self.seed)
                    .into_iter()
                    .for_each(|verdict| self.tally(verdict)),
            }
        }
        Ok(())
    }

    fn report_stray(&mut self, gin: DevComm, audit: &Step, index: u64, count: u64) -> Result<()> {
        let mut script = self.script(gin);
        script.context(audit.context as usize).read(Cell { index, ..audit.cell }, 0);
        let value = self.launch(&script)?[0].value;
        let cell = name_of_cell(audit.cell.kind, index, audit.context);
        let more =
            if count > 1 { format!("; {} more are not 0", count - 1) } else { String::new() };
        let message = format!("{cell} is {value}, expected 0{more}");
        let stray = Finding::mismatch(Kind::WrongCell, message).at_cell(
            audit.cell.kind,
            index,
            audit.context,
        );
        self.tally(Some(stray.with("seen", value).with("expected", 0).with("others", count - 1)));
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
        let symmetric = self.shmem.iter().flat_map(|open| &open.windows);
        let all = self.windows.iter().chain(symmetric);
        let windows = || all.clone().filter(|window| window.allocation == allocation);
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
