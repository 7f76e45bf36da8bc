//! The channel's atomics, with 512 threads of every rank on one cell of rank 0.

use gin_api::{AtomicOp, Case, Data, Fault, Feature, RECORD_BYTES, Resources, Result, Test};

const BLOCKS: usize = 2;
const PER_BLOCK: u64 = 256;
const OPS: [AtomicOp; 7] = {
    use AtomicOp::*;
    [Add, Increment, Set, And, Or, Xor, CompareSwap]
};

pub fn cases() -> Vec<Case> {
    vec![fetch_add(), fetching(), non_fetching()]
}

fn case(id: &'static str, summary: &'static str) -> Case {
    Case::new(id, summary).rules([15]).needs(Feature::Channel).sweep("bits", [32, 64])
}

/// What all ranks' calls were given and gave, and how the cell ended.
struct History {
    operands: Vec<u64>,
    fetched: Vec<u64>,
    last: u64,
}

fn mask(t: &Test) -> u64 {
    u64::MAX >> (64 - t.param("bits"))
}

/// A compare-and-swap expects `start`.
fn contend(
    t: &mut Test,
    op: AtomicOp,
    fetch: bool,
    start: u64,
    operand: impl Fn(u64) -> u64,
) -> Result<History> {
    let (bytes, calls) = (t.param("bits") / 8, BLOCKS as u64 * PER_BLOCK);
    let operands: Vec<_> =
        (0..calls * t.ranks() as u64).map(|call| operand(call) & mask(t)).collect();
    let mine = &operands[t.rank() * calls as usize..][..calls as usize];
    let records = t.records(mine.iter().map(|&operand| [operand, start]))?;
    let cell = t.window("cell", 32)?.at(16, bytes);
    t.write(cell, Data::value(start, bytes))?;
    if t.rank() == 0 {
        t.assume(cell, Data::Anything)?;
    }
    let gin = t.dev_comm(Resources::gin())?;
    let mut k = t.script(gin);
    for block in 0..BLOCKS {
        let share = records.slot(block, PER_BLOCK * RECORD_BYTES);
        k.threads(256).block(block).context(block).atomics(0, cell, op, fetch, share);
        k.quiet();
    }
    t.run(k)?;
    let ends = t.read(cell).map(|mine| t.all_gather(&mine))?;
    let last = ends[0].iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let fetched = t.gather_records(records)?.iter().map(|[old, _]| *old).collect();
    Ok(History { operands, fetched, last })
}

/// The start and each call's operand, chosen so that both halves of the cell change.
fn inputs(op: AtomicOp, mask: u64) -> (u64, impl Fn(u64) -> u64) {
    let start = mask & if op == AtomicOp::Or { 1 << 1 } else { u64::MAX - 100 };
    (start, move |call: u64| match op {
        AtomicOp::And => !(1 << (call % 32 * 2 + 1)),
        AtomicOp::Or => 1 << (call % 32 * 2) | 1 << 63,
        _ => (call + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15),
    })
}

fn after(op: AtomicOp, old: u64, operand: u64, start: u64) -> u64 {
    match op {
        AtomicOp::Add => old.wrapping_add(operand),
        AtomicOp::Increment => old.wrapping_add(1),
        AtomicOp::CompareSwap if old != start => old,
        AtomicOp::Set | AtomicOp::CompareSwap => operand,
        AtomicOp::And => old & operand,
        AtomicOp::Or => old | operand,
        AtomicOp::Xor => old ^ operand,
    }
}

fn sorted(values: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values
}

fn fetch_add() -> Case {
    case("proxy::fetch_add", "N fetch-adds of 1 give each of 0 to N - 1 once.")
        .catches([Fault::LoseAtomic, Fault::FetchNew])
        .run(|t| {
            let History { fetched, last, .. } = contend(t, AtomicOp::Add, true, 0, |_| 1)?;
            t.check_eq("the cell", last, fetched.len() as u64);
            let stray = (0..).zip(sorted(fetched.into_iter())).find(|(place, old)| place != old);
            t.check_eq("the first place and value in sorted order that differ", stray, None);
            Ok(())
        })
}

fn fetching() -> Case {
    case(
        "proxy::fetching_atomics",
        "Each fetching add, increment, swap, and, or, xor and compare-and-swap finds what another left.",
    )
    .sweep("op", 0..OPS.len() as u64)
    .catches([Fault::LoseAtomic, Fault::FetchNew])
    .run(|t| {
        let (op, mask) = (OPS[t.param("op") as usize], mask(t));
        let (start, operand) = inputs(op, mask);
        let History { operands, fetched, last } = contend(t, op, true, start, operand)?;
        let left = fetched.iter().zip(operands).map(|(&old, with)| after(op, old, with, start) & mask);
        let (left, found) = (sorted(left.chain([start])), sorted(fetched.into_iter().chain([last])));
        let stray = found.into_iter().zip(left).find(|(found, left)| found != left);
        t.check_eq(&format!("of {op:?}, the first value found that is not one left"), stray, None);
        t.check(last != start, format!("{op:?} left the cell as it was"));
        Ok(())
    })
}

fn non_fetching() -> Case {
    case(
        "proxy::atomics",
        "After a quiet, every add, increment, set, and, or and xor has been applied.",
    )
    .sweep("op", 0..OPS.len() as u64 - 1)
    .catches([Fault::LoseAtomic])
    .run(|t| {
        let (op, mask) = (OPS[t.param("op") as usize], mask(t));
        let (start, operand) = inputs(op, mask);
        let History { operands, last, .. } = contend(t, op, false, start, operand)?;
        if op == AtomicOp::Set {
            t.check(operands.contains(&last), format!("no call set the cell to {last:#x}"));
        } else {
            let all = operands.iter().fold(start, |old, &with| after(op, old, with, start));
            t.check_eq(&format!("the cell after {op:?}"), last, all & mask);
        }
        Ok(())
    })
}
