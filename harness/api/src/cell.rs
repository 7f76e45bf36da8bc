//! Naming signals and counters.

use gin_kernels::abi::{Cell, CellKind};

pub const fn signal(id: u64) -> Cell {
    Cell { kind: CellKind::Signal, window: 0, index: id }
}

pub const fn counter(id: u64) -> Cell {
    Cell { kind: CellKind::Counter, window: 0, index: id }
}

/// How messages refer to a cell.
pub fn name_of_cell(kind: CellKind, index: u64, context: u32) -> String {
    match kind {
        CellKind::VaSignal => format!("the VA signal at offset {index}"),
        CellKind::Word => format!("the flag at offset {index}"),
        CellKind::Counter => format!("counter {index} of context {context}"),
        CellKind::Signal | CellKind::None => format!("signal {index} of context {context}"),
    }
}
