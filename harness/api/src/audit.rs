//! After every launch, each signal and counter must hold what the scripts said, or else 0.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use gin_kernels::abi::{Cell, CellKind, Code, Step};

use crate::target::DevCommId;
use crate::{DevComm, Script, Test, counter, name_of_cell, signal};

/// Which cells one context of one devComm has of one kind, or one window has.
type Row = (u64, u32, u32);

/// The cells that are not expected to be 0.
#[derive(Default)]
pub(crate) struct CellModel(BTreeMap<(Row, u64), u64>);

fn row_of(dev_comm: DevCommId, context: u32, cell: Cell) -> Row {
    match cell.kind {
        CellKind::VaSignal => (cell.window, 0, cell.kind as u32),
        _ => (dev_comm, context, cell.kind as u32),
    }
}

impl CellModel {
    pub fn learn(&mut self, script: &Script) {
        for entry in script.entries() {
            let Step { cell, context, .. } = entry.step;
            if let Some(value) = entry.leaves {
                self.0.insert((row_of(script.dev_comm.id, context, cell), cell.index), value);
            }
        }
    }

    /// A later window may get the same handle.
    pub fn forget_window(&mut self, handle: u64) {
        self.0.retain(|(row, _), _| *row != (handle, 0, CellKind::VaSignal as u32));
    }

    /// Adds a read of each known cell among `indices`, and an audit of each run between them.
    fn cover(&self, script: &mut Script, context: u32, like: Cell, indices: Range<u64>) {
        let row = row_of(script.dev_comm.id, context, like);
        let stride = if like.kind == CellKind::VaSignal { 8 } else { 1 };
        let known = self.0.range((row, indices.start)..(row, indices.end));
        let known = known.map(|((_, index), value)| (*index, Some(*value)));
        let mut next = indices.start;
        script.context(context as usize);
        for (index, value) in known.chain([(indices.end, None)]) {
            if next < index {
                let (cell, value) = (Cell { index: next, ..like }, (index - next) / stride);
                script.push(Code::Audit, Step { cell, value, stride, ..Step::default() });
            }
            if let Some(value) = value {
                script.read(Cell { index, ..like }, value);
            }
            next = index + stride;
        }
    }
}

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
        self.tally(Some((format!("{cell} is {value}, expected 0{more}"), None)));
        Ok(())
    }
}
