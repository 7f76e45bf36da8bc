//! The library's own collectives on symmetric windows, which use GIN between nodes.

use gin_api::{Case, Data, Fault, Feature, Layout, Reduction, Result, Test};

use crate::scenario::rail_case;

pub fn cases() -> Vec<Case> {
    vec![reduce_scatter_spread(), reduce_scatter_sum(), reduce_scatter_avg()]
}

/// A small whole number, so that sums are exact in any order.
pub fn element(seed: u64, rank: usize, index: u64) -> f32 {
    let mixed = (seed ^ index).wrapping_mul(0x9E37_79B9).wrapping_add(7919 * rank as u64);
    (mixed % 1021 + 1) as f32
}

fn reduce_scatter(t: &mut Test, op: Reduction) -> Result<()> {
    let (count, seed, ranks) = (t.bytes_per_rank(4 * t.param("floats")) / 4, t.seed(), t.ranks());
    let (src, dst) = (t.window("src", 4 * count * ranks as u64)?, t.window("dst", 4 * count)?);
    let mine =
        (0..count * ranks as u64).flat_map(|index| element(seed, t.rank(), index).to_le_bytes());
    t.write(src, Data::Bytes(mine.collect()))?;
    let seen = t.reduce_scatter(src, dst, op)?;
    let mut wrong =
        (t.rank() as u64 * count..).zip(seen).enumerate().filter_map(|(at, (index, seen))| {
            let sum: f32 = (0..ranks).map(|rank| element(seed, rank, index)).sum();
            let (expected, tolerance) = match op {
                Reduction::Sum => (sum, 0.0),
                Reduction::Average => (sum / ranks as f32, 1e-5 * sum / ranks as f32 + 1e-3),
            };
            let close = (seen - expected).abs() <= tolerance;
            (!close).then(|| format!("dst[{at}] is {seen}, expected {expected}"))
        });
    let first =
        wrong.next().map(|first| format!("{first}; {} of {count} floats wrong", 1 + wrong.count()));
    t.check(first.is_none(), first.unwrap_or_default());
    Ok(())
}

fn reduce_scatter_sum() -> Case {
    rail_case(
        "collective::reduce_scatter_sum",
        "A reduce-scatter over nodes of several ranks gives the exact sum.",
    )
    .alias("ReduceScatter_Symmetric")
    .layout(Layout::Grid)
    .sweep("floats", [1, 1024, 65536])
    .needs(Feature::GinCollectives)
    .rules([14])
    .catches([Fault::FlipBit])
    .run(|t| reduce_scatter(t, Reduction::Sum))
}

fn reduce_scatter_avg() -> Case {
    rail_case(
        "collective::reduce_scatter_avg",
        "A reduce-scatter over nodes of several ranks gives the average.",
    )
    .alias("ReduceScatter_Symmetric_Avg")
    .layout(Layout::Grid)
    .sweep("floats", [1, 1024, 65536])
    .needs(Feature::GinCollectives)
    .rules([14])
    .catches([Fault::FlipBit])
    .run(|t| reduce_scatter(t, Reduction::Average))
}

fn reduce_scatter_spread() -> Case {
    rail_case(
        "collective::reduce_scatter_spread",
        "A reduce-scatter over nodes of one rank gives the exact sum.",
    )
    .nodes(2)
    .own_communicator()
    .sweep("floats", [1, 1024, 65536])
    .needs(Feature::GinCollectives)
    .rules([14])
    .catches([Fault::FlipBit])
    .run(|t| reduce_scatter(t, Reduction::Sum))
}
