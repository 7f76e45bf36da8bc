//! The part of the `collective` group that a library may run without GIN. Its log says whether it has.

use gin_api::target::stream_call::CollectiveKind::{self, AllGather, AllReduce, AllToAll};
use gin_api::{Case, CommOptions, Data, Fault, Feature, Layout, Result, Span, StreamWork, Test};

use crate::collective::element;
use crate::host_ring::in_whole_window;
use crate::scenario::{KI, rail_case};

/// What each rank gives to one other.
const PART_BYTES: [u64; 2] = [16 * KI, 256 * KI + 64];

type Body = fn(&mut Test, u64) -> Result<()>;

pub fn cases() -> Vec<Case> {
    let copy_engines = CommOptions { copyEngines: true, ..CommOptions::default() };
    vec![
        over_gin("collective::all_gather", "An all-gather gives every rank's part.", all_gather),
        over_gin(
            "collective::all_gather_in_place",
            "An all-gather whose source is in its destination gives every rank's part.",
            all_gather_in_place,
        ),
        over_gin("collective::all_reduce", "An all-reduce gives the exact sum.", all_reduce),
        over_gin(
            "collective::all_gather_copy_engines",
            "An all-gather that uses no blocks of the GPU gives every rank's part.",
            all_gather,
        )
        .communicator(copy_engines),
        over_gin(
            "collective::all_to_all",
            "An all-to-all that uses no blocks of the GPU gives each rank its part of every other.",
            all_to_all,
        )
        .communicator(copy_engines),
    ]
}

fn over_gin(id: &'static str, summary: &'static str, body: Body) -> Case {
    rail_case(id, summary)
        .needs(Feature::GinCollectives)
        .needs(Feature::Log)
        .layout(Layout::Mixed)
        .nodes(2)
        .rules([14])
        .catches([Fault::FlipBit])
        .run(move |t| {
            let before = t.log()?.gin_collectives;
            PART_BYTES.into_iter().try_for_each(|bytes| body(t, t.bytes_per_rank(bytes)))?;
            // Only the first rank logs it.
            let all_used_gin = t.log()?.gin_collectives - before >= PART_BYTES.len();
            if t.all_gather(&[all_used_gin.into()]).concat().contains(&1) {
                return Ok(());
            }
            t.skip("needs the library to run this over GIN; it took another way here")
        })
}

pub fn all_gather(t: &mut Test, bytes: u64) -> Result<()> {
    let src = in_whole_window(t, "src", bytes)?;
    gathers(t, AllGather, bytes, src, src)
}

pub fn all_to_all(t: &mut Test, bytes: u64) -> Result<()> {
    let src = in_whole_window(t, "src", bytes * t.ranks() as u64)?;
    gathers(t, AllToAll, bytes, src, src.slot(t.rank(), bytes))
}

/// Each rank's `part` must come to its slot of the destination.
fn gathers(t: &mut Test, kind: CollectiveKind, bytes: u64, src: Span, part: Span) -> Result<()> {
    let (dst, mut s) =
        (in_whole_window(t, "dst", bytes * t.ranks() as u64)?, StreamWork::default());
    s.collective(kind, dst, src, t.ranks());
    (0..t.ranks()).for_each(|peer| s.expect_afterwards(dst.slot(peer, bytes), part.of(peer)));
    t.run_streams(s)
}

fn all_gather_in_place(t: &mut Test, bytes: u64) -> Result<()> {
    let (all, mut s) =
        (in_whole_window(t, "all", bytes * t.ranks() as u64)?, StreamWork::default());
    s.collective(AllGather, all, all.slot(t.rank(), bytes), t.ranks());
    for peer in (0..t.ranks()).filter(|&peer| peer != t.rank()) {
        s.expect_afterwards(all.slot(peer, bytes), all.slot(peer, bytes).of(peer));
    }
    t.run_streams(s)
}

fn all_reduce(t: &mut Test, bytes: u64) -> Result<()> {
    let (src, dst) = (in_whole_window(t, "src", bytes)?, in_whole_window(t, "dst", bytes)?);
    let (seed, rank, ranks) = (t.seed(), t.rank(), t.ranks());
    let floats = |at: &dyn Fn(u64) -> f32| {
        Data::Bytes((0..bytes / 4).flat_map(|index| at(index).to_le_bytes()).collect())
    };
    t.write(src, floats(&|index| element(seed, rank, index)))?;
    let mut s = StreamWork::default();
    s.collective(AllReduce, dst, src, ranks);
    s.expect_afterwards(dst, floats(&|index| (0..ranks).map(|it| element(seed, it, index)).sum()));
    t.run_streams(s)
}
