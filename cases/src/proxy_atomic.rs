//! NVSHMEM's atomics, with 512 threads of every rank on one cell of rank 0.

use gin_api::kernel::Peer;
use gin_api::{Api, AtomicOp, Case, Data, Fault, Feature, Result, Test};

use crate::shmem::atomic::{ApplyAtomics, OPS, after, scrambled};
use crate::shmem::packed;

const BLOCKS: usize = 2;
const PER_BLOCK: u64 = 256;

pub fn cases() -> Vec<Case> {
    vec![fetch_add(), fetching(), non_fetching()]
}

fn case(id: &'static str, summary: &'static str) -> Case {
    Case::new(id, summary)
        .of_api(Api::Shmem)
        .rules([25])
        .needs(Feature::AllAtomics)
        .sweep("bits", [32, 64])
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
    let given = t.symmetric_with("operands", packed(mine.iter().copied(), bytes))?;
    let (results, cell) =
        (t.symmetric("fetched", given.bytes)?, t.symmetric("cell", 32)?.at(16, bytes));
    t.write(cell, Data::value(start, bytes))?;
    t.assume(results, Data::Anything)?;
    if t.rank() == 0 {
        t.assume(cell, Data::Anything)?;
    }
    let mut k = t.shmem_script()?;
    for block in 0..BLOCKS {
        k.threads(PER_BLOCK as u32).block(block).kernel(ApplyAtomics {
            op,
            fetches: fetch,
            width: bytes as u32,
            other_type: false,
            cells: cell,
            operands: given.slot(block, PER_BLOCK * bytes),
            expected: start,
            fetched: results.slot(block, PER_BLOCK * bytes),
            pe: Peer(0),
        });
    }
    t.run(k)?;
    let number = |of: &[u8]| of.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let last = number(&t.read(cell).map(|mine| t.all_gather(&mine))?[0]);
    let fetched = t.read(results).map(|mine| t.all_gather(&mine))?.concat();
    let fetched = fetched.chunks(bytes as usize).map(number).collect();
    Ok(History { operands, fetched, last })
}

/// The start and each call's operand, chosen so that both halves of the cell change.
fn inputs(op: AtomicOp, mask: u64) -> (u64, impl Fn(u64) -> u64) {
    let start = mask & if op == AtomicOp::Or { 1 << 1 } else { u64::MAX - 100 };
    (start, move |call: u64| match op {
        AtomicOp::And => !(1 << (call % 32 * 2 + 1)),
        AtomicOp::Or => 1 << (call % 32 * 2) | 1 << 63,
        _ => scrambled(call),
    })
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
