//! Making a random program.

use fastrand::Rng;
use gin_api::Feature;

use crate::fuzz::program::{FORMAT, Fenced, FuzzProgram, Notify, Op};

const MOST_OPS: usize = 60;

/// A program for `ranks` ranks that uses only the features for which `has` holds.
pub fn generate(seed: u64, ranks: usize, has: impl Fn(Feature) -> bool) -> FuzzProgram {
    let mut rng = Rng::with_seed(seed);
    let (contexts, length) = (rng.usize(1..=4), rng.usize(1..=MOST_OPS));
    let ops = std::iter::repeat_with(|| random_op(&mut rng, ranks, contexts));
    let ops = ops.filter(|op| op.needs().iter().copied().all(&has)).take(length).collect();
    FuzzProgram { format: FORMAT, seed, ranks, contexts, ops }
}

fn random_op(rng: &mut Rng, ranks: usize, contexts: usize) -> Op {
    let (rank, peer, context) = (rng.usize(..ranks), rng.usize(..ranks), rng.usize(..contexts));
    // Every order of magnitude up to 1 MiB is as likely as any other.
    let magnitude = rng.u32(..=20);
    let bytes = rng.u64(..=1 << magnitude);
    let signal = [Notify::Default, Notify::Strong, Notify::Weak, Notify::Shared][rng.usize(..4)];
    let fence = [Fenced::None, Fenced::Put, Fenced::Get, Fenced::Both][rng.usize(..4)];
    match rng.u8(..20) {
        0..4 => Op::Put { rank, peer, context, bytes, signal: Notify::None, counter: rng.bool() },
        4..7 => Op::Put { rank, peer, context, bytes, signal, counter: rng.bool() },
        7..9 => Op::Signal { rank, peer, context, signal },
        9..11 => Op::Get { rank, peer, context, bytes },
        11..13 => Op::Flush { rank, context },
        13..17 => Op::WaitSignal { rank },
        17..19 => Op::WaitCounter { rank },
        _ => Op::Barrier { context, fence },
    }
}
