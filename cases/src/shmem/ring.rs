//! The queue that kernels post to, under pressure: the proxy's ring, or the NIC's own.

use std::time::Duration;

use gin_api::kernel::Peer;
use gin_api::{Case, Condition, Fault, Feature, Result, Test};

use super::case;
use super::scalar::Flood;

pub fn cases() -> Vec<Case> {
    let case = |name, summary| case(name, summary).rules([23, 27]).catches([Fault::TruncateInline]);
    vec![
        case("full_ring", "512 threads post more than the ring holds, and nothing is lost.")
            .run(|t| flood(t, 1, 512, |depth| depth + depth / 8)),
        case("many_laps", "One warp takes the ring through more than two laps.")
            .run(|t| flood(t, 1, 32, |depth| 2 * depth + depth / 8)),
        case("many_producers", "The `p`s of 4096 threads in 8 blocks share one ring.")
            .run(|t| flood(t, 8, 512, |_| 4096)),
        case("stalled_consumer", "No `p` is lost while the NIC holds up every request.")
            .needs(Feature::SoftNic)
            .run(|t| {
                t.set_nic(Condition::SlowLink { peer: t.next(), delay: Duration::from_millis(5) });
                // A large ring would take minutes to fill at that pace.
                flood(t, 2, 256, |depth| (2 * depth).min(8192))
            }),
    ]
}

/// `count` gives the number of scalar puts, from how many the ring holds.
fn flood(t: &mut Test, blocks: usize, lanes: u32, count: fn(u64) -> u64) -> Result<()> {
    let share = 8 * count(t.shmem_host()?.transport().queue_depth).div_ceil(blocks as u64);
    let bytes = share * blocks as u64;
    let (src, dst) = (t.symmetric("src", bytes)?, t.symmetric("dst", bytes)?);
    let mut k = t.shmem_script()?;
    for block in 0..blocks {
        let (src, dst) = (src.slot(block, share), dst.slot(block, share));
        k.threads(lanes.max(64)).block(block).kernel(Flood {
            lanes,
            src,
            dst,
            next: Peer(t.next()),
        });
    }
    k.expect_afterwards(dst, src.of(t.prev()));
    t.run(k)
}
