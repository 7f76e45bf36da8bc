//! The device heap. It is the suite's own code, compiled into every target's kernel.

use gin_api::{
    Case, Coop, DevComm, Fault, GinUse, NO_BLOCK, RECORD_BYTES, Resources, Result, Script, Span,
    Test,
};

use crate::scenario::{KI, MI};

const LARGEST_SMALL: u64 = 3072;
const OVERWRITTEN: &str = "live blocks overlap";

pub fn cases() -> Vec<Case> {
    vec![no_overlap(), churn(), alignment(), exhaustion(), later_kernel(), everything_returns()]
}

fn case(id: &'static str, summary: &'static str) -> Case {
    Case::new(id, summary).rules([16]).uses(GinUse::WindowsOnly)
}

/// Sizes of every class, most of them small, with a large one in every 64.
fn mixed(t: &Test, count: u64) -> Vec<u64> {
    let mut state = t.seed() ^ t.rank() as u64;
    let size = |index: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let small = 1 + (state >> 33) % (LARGEST_SMALL >> ((state >> 20) % 8));
        if index % 64 == 63 { LARGEST_SMALL + 8 * small } else { small }
    };
    (0..count).map(size).collect()
}

/// A heap, and requests for it that `blocks` blocks of 256 threads share.
#[derive(Clone, Copy)]
struct Demand {
    gin: DevComm,
    heap: Span,
    records: Span,
    blocks: usize,
}

impl Demand {
    fn new(t: &mut Test, heap_bytes: u64, sizes: &[u64], blocks: usize) -> Result<Self> {
        let (heap, gin) = (t.heap(heap_bytes)?, t.dev_comm(Resources::default())?);
        Self { gin, heap, records: heap, blocks }.of(t, sizes)
    }

    /// Other requests for the same heap.
    fn of(self, t: &mut Test, sizes: &[u64]) -> Result<Self> {
        Ok(Self { records: t.records(sizes.iter().map(|&size| [size, NO_BLOCK]))?, ..self })
    }

    /// One launch in which each block does `work` on its share of the records.
    fn launch(self, t: &mut Test, work: impl Fn(&mut Script, Span)) -> Result<()> {
        let mut k = t.script(self.gin);
        for block in 0..self.blocks {
            let share = self.records.slot(block, self.records.bytes / self.blocks as u64);
            work(k.threads(256).block(block), share);
        }
        t.run(k)
    }

    /// Gives the offset and size of each block that was granted, by offset.
    fn allocate(self, t: &mut Test, by: Coop) -> Result<Vec<(u64, u64)>> {
        self.launch(t, |k, share| _ = k.allocate(self.heap, share).by(by))?;
        let records = t.read_records(self.records)?.into_iter();
        let mut blocks: Vec<_> =
            records.filter(|[_, at]| *at != NO_BLOCK).map(|[size, at]| (at, size)).collect();
        blocks.sort_unstable();
        let starts = blocks.iter().skip(1).map(|(at, _)| *at).chain([self.heap.bytes]);
        let clash = blocks.iter().zip(starts).find(|((at, size), next)| at + size > *next);
        t.check_eq("the first block, as offset and size, that runs into the next", clash, None);
        Ok(blocks)
    }

    fn allocate_all(self, t: &mut Test, by: Coop) -> Result<Vec<(u64, u64)>> {
        let blocks = self.allocate(t, by)?;
        t.check_eq(
            "the count of blocks granted",
            blocks.len() as u64,
            self.records.bytes / RECORD_BYTES,
        );
        Ok(blocks)
    }

    fn free(self, t: &mut Test) -> Result<()> {
        self.launch(t, |k, share| _ = k.free(self.heap, share).gives(0).else_means(OVERWRITTEN))
    }

    fn holds(self, t: &mut Test, small: u64, large: u64) -> Result<()> {
        Self { blocks: 1, ..self }.launch(t, |k, _| k.count_blocks(self.heap, small, large))
    }

    fn trims_to_nothing(self, t: &mut Test) -> Result<()> {
        Self { blocks: 1, ..self }.launch(t, |k, _| _ = k.trim(self.heap).gives(0))
    }
}

fn no_overlap() -> Case {
    case(
        "heap::no_overlap",
        "No two of 4096 blocks overlap, taken by lone threads or by whole warps.",
    )
    .sweep("by_warp", [0, 1])
    .catches([Fault::HeapOverlap])
    .run(|t| {
        let by = [Coop::Thread, Coop::Warp][t.param("by_warp") as usize];
        let demand = Demand::new(t, 6 * MI, &mixed(t, 4096), 8)?;
        demand.allocate_all(t, by)?;
        demand.free(t)
    })
}

fn churn() -> Case {
    case("heap::churn", "Blocks stay intact while other blocks of threads allocate and free.")
        .catches([Fault::HeapOverlap, Fault::HeapLeak])
        .run(|t| {
            let demand = Demand::new(t, 3 * MI, &mixed(t, 1024), 4)?;
            demand.launch(t, |k, share| {
                for by in [Coop::Warp, Coop::Thread].repeat(4) {
                    k.allocate(demand.heap, share).by(by).gives(0);
                    k.free(demand.heap, share).gives(0).else_means(OVERWRITTEN);
                }
            })
        })
}

fn alignment() -> Case {
    case(
        "heap::alignment",
        "A block is aligned to the largest power of two that divides its class's size.",
    )
    .catches([Fault::HeapMisalign])
    .run(|t| {
        let classes: Vec<u64> =
            (0..8).flat_map(|doublings| [16 << doublings, 24 << doublings]).collect();
        let edges: Vec<_> =
            classes.iter().flat_map(|&size| [size - 1, size, size, size + 1]).collect();
        let blocks = Demand::new(t, 2 * MI, &edges.repeat(8), 2)?.allocate_all(t, Coop::Warp)?;
        let class_of =
            |size| classes.iter().copied().find(|&class| class >= size).unwrap_or(4 * KI);
        let odd =
            blocks.iter().find(|(at, size)| at.trailing_zeros() < class_of(*size).trailing_zeros());
        t.check_eq("the first block, as offset and size, that is misaligned", odd, None);
        Ok(())
    })
}

fn exhaustion() -> Case {
    case("heap::exhaustion", "A full heap gives null, and is as roomy as before once it is freed.")
        .sweep("bytes", [256, 2 * KI, 32 * KI])
        .catches([Fault::HeapLeak])
        .run(|t| {
            let (size, room) = (t.param("bytes"), MI);
            let asked = (2 * room / size).max(256);
            let demand = Demand::new(t, room, &vec![size; asked as usize], 4)?;
            for round in ["first", "second"] {
                // Threads that race for the last units may leave a few unused.
                let granted = demand.allocate(t, Coop::Warp)?.len() as u64 * size;
                t.check(
                    granted >= room * 3 / 4,
                    format!("the {round} time, {granted} of {room} bytes were granted"),
                );
                demand.free(t)?;
            }
            Ok(())
        })
}

fn later_kernel() -> Case {
    case(
        "heap::later_kernel",
        "Blocks are counted while they live, and other threads of a later kernel free them.",
    )
    .catches([Fault::HeapLeak])
    .run(|t| {
        let demand = Demand::new(t, 3 * MI, &mixed(t, 1024), 4)?;
        demand.allocate_all(t, Coop::Warp)?;
        demand.holds(t, 1024 - 16, 16)?;
        demand.free(t)?;
        demand.holds(t, 0, 0)
    })
}

fn everything_returns() -> Case {
    case(
        "heap::everything_returns",
        "Once all is freed and trimmed, nearly the whole heap can be one block.",
    )
    .catches([Fault::HeapLeak])
    .run(|t| {
        let demand = Demand::new(t, 4 * MI, &mixed(t, 2048), 4)?;
        let whole = Demand { blocks: 1, ..demand }.of(t, &[4 * MI * 15 / 16])?;
        for demand in [demand, whole] {
            demand.allocate_all(t, Coop::Thread)?;
            demand.free(t)?;
            demand.trims_to_nothing(t)?;
        }
        Ok(())
    })
}
