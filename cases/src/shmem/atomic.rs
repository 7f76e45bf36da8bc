//! Atomics on cells that have one caller each, so that every result is known. The `proxy::` cases have
//! them contend.

use gin_api::kernel::Peer;
use gin_api::{AtomicOp, Case, Data, Fault, Feature, Layout, Result, Test, ValueType};

use super::scalar::width_of;
use super::scene::LANES;
use super::{BOTH, case, is, packed};

gin_api::include_kernels!("shmem/atomic.cu");

/// A compare-and-swap always fetches, so it comes last.
pub const OPS: [AtomicOp; 7] = {
    use AtomicOp::*;
    [Add, Increment, Set, And, Or, Xor, CompareSwap]
};

/// By `AtomicOp`, so that a finding tells which went wrong.
const CELL_NAMES: [&str; 7] = ["added", "incremented", "set", "compared", "anded", "ored", "xored"];

/// What `op` leaves in a cell that held `old`, before that is cut to the cell's width.
pub fn after(op: AtomicOp, old: u64, operand: u64, expected: u64) -> u64 {
    match op {
        AtomicOp::Add => old.wrapping_add(operand),
        AtomicOp::Increment => old.wrapping_add(1),
        AtomicOp::CompareSwap if old != expected => old,
        AtomicOp::Set | AtomicOp::CompareSwap => operand,
        AtomicOp::And => old & operand,
        AtomicOp::Or => old | operand,
        AtomicOp::Xor => old ^ operand,
    }
}

/// A number with bits all over it.
pub fn scrambled(number: u64) -> u64 {
    (number + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

#[derive(Clone, Copy)]
struct Callers {
    ops: &'static [AtomicOp],
    lanes: u64,
    other_type: bool,
    /// How many PEs further the cells are.
    distance: usize,
}

const WARPS: Callers = Callers { ops: &OPS, lanes: LANES, other_type: false, distance: 1 };

pub fn cases() -> Vec<Case> {
    let case = |name: &str, summary: &str, fault| {
        case(&format!("atomic_{name}"), summary).rules([25]).catches([fault])
    };
    let each_form = |name, summary, callers: Callers| {
        case(name, summary, Fault::LoseAtomic)
            .needs(Feature::AllAtomics)
            .sweep("bits", [32, 64])
            .sweep("fetch", BOTH)
            .run(move |t| on_own_cells(t, t.param("bits") / 8, is(t, "fetch"), callers))
    };
    let exchanges = |name, summary, types: [ValueType; 2]| {
        case(name, summary, Fault::FetchNew)
            .needs(Feature::AllAtomics)
            .run(move |t| exchange(t, types))
    };
    let other_types = Callers { other_type: true, ..WARPS };
    vec![
        case("add", "A 64-bit add carries between the halves of its cell.", Fault::LoseAtomic)
            .run(|t| on_own_cells(t, 8, false, Callers { ops: &[AtomicOp::Add], ..WARPS })),
        each_form("one_thread", "Each atomic, by one thread.", Callers { lanes: 1, ..WARPS }),
        each_form("lanes", "Each atomic, by the lanes of a warp on neighbouring cells.", WARPS),
        each_form("other_types", "Each atomic, on `int32` and `ulong`.", other_types),
        each_form(
            "own_pe",
            "Each atomic, on the caller's own cells.",
            Callers { distance: 0, ..WARPS },
        )
        .about_own_rank(),
        each_form("in_node", "Each atomic, on a PE of the same node.", other_types)
            .layout(Layout::Packed),
        exchanges(
            "fetch",
            "`fetch`, `swap` and `set`, on integers.",
            [ValueType::U32, ValueType::U64],
        ),
        exchanges(
            "floats",
            "`fetch`, `swap` and `set` keep every bit of a float.",
            [ValueType::F32, ValueType::F64],
        ),
    ]
}

/// A block for each operation, in which each lane has a cell.
fn on_own_cells(t: &mut Test, width: u64, fetches: bool, callers: Callers) -> Result<()> {
    let Callers { ops, lanes, other_type, distance } = callers;
    let mask = u64::MAX >> (64 - 8 * width);
    let expected = scrambled(LANES) & mask;
    // A compare-and-swap finds what it expects, and what differs only in the top or the bottom bit.
    // An increment carries through every bit, and through half of them.
    let special = [expected, expected ^ !(mask >> 1), expected ^ 1, mask, mask >> (4 * width)];
    let start = |lane: u64| special.get(lane as usize % 8).map_or(scrambled(lane), |it| *it) & mask;
    let operand = |rank: usize, lane| scrambled(rank as u64 * LANES + lane + 100) & mask;
    let (rank, ranks) = (t.rank(), t.ranks());
    let sender = (rank + ranks - distance) % ranks;
    let each = |of: &dyn Fn(u64) -> u64| packed((0..lanes).map(of), width);
    let operands = t.symmetric_with("operands", each(&|lane| operand(rank, lane)))?;
    let mut k = t.shmem_script()?;
    for (block, &op) in ops.iter().filter(|op| fetches || **op != AtomicOp::CompareSwap).enumerate()
    {
        let name = CELL_NAMES[op as usize];
        let (cells, fetched) =
            (t.symmetric_with(name, each(&start))?, t.symmetric("fetched", lanes * width)?);
        let (width, pe) = (width as u32, Peer((rank + distance) % ranks));
        k.block(block);
        k.kernel(ApplyAtomics {
            op,
            fetches,
            width,
            other_type,
            cells,
            operands,
            expected,
            fetched,
            pe,
        });
        k.expect_afterwards(
            fetched,
            Data::Bytes(each(&|lane| if fetches { start(lane) } else { 0 })),
        );
        let ends = each(&|lane| after(op, start(lane), operand(sender, lane), expected));
        t.assume(cells, Data::Bytes(ends))?;
    }
    t.run(k)
}

fn exchange(t: &mut Test, types: [ValueType; 2]) -> Result<()> {
    const COUNT: u64 = 4;
    let mut k = t.shmem_script()?;
    for (block, of) in types.into_iter().enumerate() {
        let width = width_of(of);
        let (cells, operands) =
            (t.symmetric("cells", COUNT * width)?, t.symmetric("operands", 2 * COUNT * width)?);
        let fetched = t.symmetric("fetched", operands.bytes)?;
        let (count, pe) = (COUNT as u32, Peer(t.next()));
        k.block(block).kernel(ExchangeAtomically { of, count, cells, operands, fetched, pe });
        for index in 0..COUNT as usize {
            let cell = cells.slot(index, width);
            (0..2).for_each(|it| {
                k.expect_afterwards(fetched.slot(2 * index + it, width), cell.of(t.next()))
            });
            t.assume(cell, operands.slot(2 * index + 1, width).of(t.prev()))?;
        }
    }
    t.run(k)
}
