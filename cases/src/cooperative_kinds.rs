//! The part of the `cooperative` group about the other kinds of coop.

use std::time::Duration;

use gin_api::kernel::{Arrives, Awaited, KernelCall, Peer, Written};
use gin_api::{Case, Condition, Fault, Feature, Resources};

use crate::scenario::{DONE, KI, UNEVEN_THREADS, rail_case};

gin_api::include_kernels!("cooperative_kinds.cu");

pub fn cases() -> Vec<Case> {
    vec![
        puts(
            "cooperative::warp_span",
            "A span of warps puts, flushes and waits as one, without the rest of its block.",
            |own, src, rewritten, dst, done| SpanPut { own, src, rewritten, dst, done },
        ),
        puts(
            "cooperative::coop_any",
            "A block that is passed as an ncclCoopAny puts, flushes and waits as one.",
            |own, src, rewritten, dst, done| AnyPut { own, src, rewritten, dst, done },
        )
        .needs(Feature::CoopAny),
        puts(
            "cooperative::lanes",
            "Some lanes of a warp put, flush and wait as one, without the others.",
            |own, src, rewritten, dst, done| LanesPut { own, src, rewritten, dst, done },
        ),
    ]
}

fn puts<K: KernelCall + 'static>(
    id: &'static str,
    summary: &'static str,
    call: fn(Peer, Written, Written, Arrives, Awaited) -> K,
) -> Case {
    let case = rail_case(id, summary).rules([17]).about_own_rank();
    case.catches([Fault::LostEntrySync, Fault::LostExitSync]).run(move |t| {
        let ((src, dst), rank) = (t.src_and_dst(2 * KI)?, t.rank());
        let gin = t.dev_comm(Resources::gin())?;
        t.set_nic(Condition::SlowLink { peer: rank, delay: Duration::from_millis(5) });
        let (dst, done) = (Arrives(dst, src.of(rank).round(1)), Awaited::from(rank, DONE, 1));
        let mut k = t.script(gin);
        k.threads(UNEVEN_THREADS);
        k.kernel(call(Peer(rank), Written(src, 1), Written(src, 2), dst, done));
        t.run(k)
    })
}
