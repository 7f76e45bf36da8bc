//! Making a failing program short.

use anyhow::Result;

use crate::fuzz::program::{FuzzProgram, Notify, Op};

/// The smallest variant of `program` that was found for which `fails` holds.
pub fn shrink(
    mut program: FuzzProgram,
    mut fails: impl FnMut(&FuzzProgram) -> Result<bool>,
) -> Result<FuzzProgram> {
    let mut chunk = program.ops.len().div_ceil(2);
    while chunk > 0 {
        let (before, mut start) = (program.ops.len(), 0);
        while start < program.ops.len() {
            let mut shorter = program.clone();
            shorter.ops.drain(start..program.ops.len().min(start + chunk));
            if fails(&shorter)? { program = shorter } else { start += chunk }
        }
        // Single removals go on for as long as one of them enables another.
        if chunk > 1 || program.ops.len() == before {
            chunk /= 2;
        }
    }
    for index in 0..program.ops.len() {
        for simplify in [without_counter, without_signal, with_few_bytes] {
            let mut simpler = program.clone();
            simplify(&mut simpler.ops[index]);
            if simpler != program && fails(&simpler)? {
                program = simpler;
            }
        }
    }
    Ok(program)
}

fn without_counter(op: &mut Op) {
    if let Op::Put { counter, .. } = op {
        *counter = false;
    }
}

fn without_signal(op: &mut Op) {
    if let Op::Put { signal, .. } = op {
        *signal = Notify::None;
    }
}

fn with_few_bytes(op: &mut Op) {
    if let Op::Put { bytes, .. } | Op::Get { bytes, .. } = op {
        *bytes = 8.min(*bytes);
    }
}
