//! After every launch, each signal and counter must hold what the scripts said, or else 0.

use anyhow::Result;
use gin_kernels::abi::{Cell, Code, Step};

use crate::{DevComm, Finding, Kind, Test, counter, name_of_cell, signal};

impl Test<'_> {
    /// Checks every cell of every context of `gin`, and every VA signal.
    pub(crate) fn audit_cells(&mut self, gin: DevComm) -> Result<()> {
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
}
