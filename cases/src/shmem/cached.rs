//! A block's cache must not hide data that the library has said is there.

use gin_api::kernel::{Holds, KernelCall, Peer};
use gin_api::shmem::Flags;
use gin_api::{Case, Data, Fault, Result, Span, Test};

use super::scene::SECTOR_BYTES;
use super::{by, case};
use crate::scenario::KI;

gin_api::include_kernels!("shmem/cached.cu");

pub fn cases() -> Vec<Case> {
    let signal_wait = |warm, src, old, fresh, done, own| SignalWaitOverCached {
        warm,
        src,
        old,
        fresh,
        done,
        own,
    };
    let wait =
        |warm, src, old, fresh, done, own| WaitOverCached { warm, src, old, fresh, done, own };
    let test =
        |warm, src, old, fresh, done, own| TestOverCached { warm, src, old, fresh, done, own };
    vec![
        acquires("signal_wait_over_cached", "signal_wait_until", signal_wait),
        acquires("wait_over_cached", "wait_until", wait),
        acquires("test_over_cached", "test", test),
        case(
            "get_beside_reader",
            "A `get` has landed when it returns, though another warp reads the bytes beside it.",
        )
        .rules([23])
        .catches([Fault::EarlyFlush])
        .sweep("by", [0, 1])
        .sweep("try", 1..=3)
        .run(get_beside_reader),
    ]
}

fn acquires<K: KernelCall + 'static>(
    name: &str,
    call: &str,
    kernel: fn(Span, Span, Holds, Holds, Flags, Peer) -> K,
) -> Case {
    let summary = format!(
        "Once `{call}` has seen a put's signal, a block that had cached the old bytes sees the new."
    );
    let case = case(name, &summary).rules([24, 26]).about_own_rank().sweep("try", 1..=3);
    case.catches([Fault::RelaxedWait]).run(move |t| {
        let (src, dst) = (t.symmetric("src", 2 * KI)?, t.symmetric("dst", 2 * KI)?);
        let (rank, warm) = (t.rank(), raised_by_the_kernel(t, "warm")?);
        let done = Flags { sender: Some(rank), ..t.flags(1, 0, 1)? };
        t.assume(dst, src.of(rank))?;
        let mut k = t.shmem_script()?;
        for block in 0..2 {
            let (old, fresh) = (Holds(dst, dst.of(rank)), Holds(dst, src.of(rank)));
            k.block(block).kernel(kernel(warm, src, old, fresh, done, Peer(rank)));
        }
        t.run(k)
    })
}

fn get_beside_reader(t: &mut Test) -> Result<()> {
    const HALF: u64 = SECTOR_BYTES / 2;
    let (src, sector) = (t.symmetric("src", HALF)?, t.symmetric("dst", SECTOR_BYTES)?);
    let (beside, dst, next) = (sector.at(0, HALF), sector.at(HALF, HALF), t.next());
    let over = raised_by_the_kernel(t, "over")?;
    t.assume(dst, src.of(next))?;
    let mut k = t.shmem_script()?;
    // Two warps, however wide.
    k.threads(128).kernel(GetBesideReader {
        by: by(t),
        over,
        beside: Holds(beside, beside.of(t.rank())),
        src,
        dst: Holds(dst, src.of(next)),
        next: Peer(next),
    });
    t.run(k)
}

/// A word that starts as 0, and ends as 1.
fn raised_by_the_kernel(t: &mut Test, name: &'static str) -> Result<Span> {
    let word = t.symmetric_with(name, vec![0; 8])?;
    t.assume(word, Data::value(1, 8))?;
    Ok(word)
}
