//! The ring that kernels post to, under pressure: the proxy thread's, or with GDAKI the NIC's.

use std::time::Duration;

use gin_api::{Case, Condition, Fault, Feature, Resources, Result, Test};

use crate::scenario::{DONE, SENT, rail_case};

pub fn cases() -> Vec<Case> {
    let case = |id, summary| rail_case(id, summary).rules([1, 2, 5]);
    vec![
        case(
            "proxy::full_ring",
            "512 threads post more at once than the ring holds, and nothing is lost.",
        )
        .catches([Fault::DropTail])
        .run(|t| flood(t, 1, 512, 2)),
        case("proxy::many_laps", "One thread takes the ring through many laps.")
            .catches([Fault::DoubleSignal])
            .run(|t| flood(t, 1, 1, 3000)),
        case("proxy::many_producers", "4096 threads in 8 blocks share one ring.")
            .catches([Fault::FlipBit])
            .run(|t| flood(t, 8, 512, 1)),
        case(
            "proxy::stalled_consumer",
            "Producers wait, and lose nothing, while the NIC holds up every request.",
        )
        .needs(Feature::SoftNic)
        .catches([Fault::EarlyCounter])
        .run(|t| {
            t.set_nic(Condition::SlowLink { peer: t.next(), delay: Duration::from_millis(50) });
            flood(t, 2, 256, 3)
        }),
        many_gets(),
    ]
}

fn many_gets() -> Case {
    rail_case("proxy::many_gets", "The gets of 1024 threads have all landed after a flush.")
        .rules([1, 5])
        .needs(Feature::Get)
        .catches([Fault::EarlyFlush, Fault::DropTail])
        .run(|t| {
            let share = 512 * 24;
            let ((src, dst), gin) = (t.src_and_dst(2 * share)?, t.dev_comm(Resources::gin())?);
            let mut k = t.script(gin);
            for block in 0..2 {
                let (dst, src) = (dst.slot(block, share), src.slot(block, share));
                k.threads(512).block(block).get(t.next(), dst, src).split(512, 1);
                k.flush();
                k.expect(dst, src.of(t.next()));
            }
            t.run(k)
        })
}

/// Every put has its own 16 bytes, a signal and a counter.
fn flood(t: &mut Test, blocks: usize, lanes: u32, repeats: u32) -> Result<()> {
    let per_block = u64::from(lanes * repeats);
    let (puts, share) = (blocks as u64 * per_block, 16 * per_block);
    let (src, dst) = t.src_and_dst(16 * puts)?;
    let gin = t.dev_comm(Resources::gin())?;
    let mut k = t.script(gin);
    k.threads(lanes.max(64));
    for block in 0..blocks {
        let (dst, src) = (dst.slot(block, share), src.slot(block, share));
        k.block(block).put(t.next(), dst, src).split(lanes, repeats).signal(DONE).counter(SENT);
    }
    k.wait(SENT, puts);
    k.fill(src, 1);
    k.wait(DONE, puts);
    k.expect(dst, src.of(t.prev()));
    t.run(k)
}
