//! What each signal and counter should hold, by the scripts that have run.

use std::collections::BTreeMap;
use std::ops::Range;

use gin_kernels::abi::{Cell, CellKind, Code, Step};

use crate::Script;
use crate::target::{DevCommId, WindowHandle};

/// Cells that are numbered together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Row {
    Signals { dev_comm: DevCommId, context: u32 },
    Counters { dev_comm: DevCommId, context: u32 },
    VaSignals { window: WindowHandle },
}

/// The cells that are not expected to be 0, by row and index.
#[derive(Default)]
pub(crate) struct CellModel(BTreeMap<(Row, u64), u64>);

fn row_of(dev_comm: DevCommId, context: u32, cell: Cell) -> Row {
    match cell.kind {
        CellKind::VaSignal | CellKind::Word => Row::VaSignals { window: cell.window },
        CellKind::Counter => Row::Counters { dev_comm, context },
        CellKind::Signal | CellKind::None => Row::Signals { dev_comm, context },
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
    pub fn forget_window(&mut self, window: WindowHandle) {
        self.0.retain(|(row, _), _| *row != Row::VaSignals { window });
    }

    /// Adds a read of each known cell among `indices`, and an audit of each run between them.
    pub fn cover(&self, script: &mut Script, context: u32, like: Cell, indices: Range<u64>) {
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
