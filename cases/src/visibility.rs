//! Releases and acquires: how a kernel's ordinary loads and stores are ordered with GIN's transfers.

use gin_api::kernel::{Arrives, Awaited, Completion, Holds, KernelCall, Peer, Written};
use gin_api::{Case, Fault, Feature, Resources, Result, Span, Test};

use crate::scenario::{DONE, KI, rail_case};

gin_api::include_kernels!("visibility.cu");

pub fn cases() -> Vec<Case> {
    let wait = |own, flag, src, old, fresh, done| WaitAcquires { own, flag, src, old, fresh, done };
    let read = |own, flag, src, old, fresh, done| ReadAcquires { own, flag, src, old, fresh, done };
    let follow =
        |own, flag, src, old, fresh, done| FollowAcquires { own, flag, src, old, fresh, done };
    let timed =
        |own, flag, src, old, fresh, done| TimedWaitAcquires { own, flag, src, old, fresh, done };
    vec![
        acquires("visibility::wait", "After waitSignal, a block that had cached the old bytes sees the new.", false, wait),
        acquires("visibility::wait_va", "After the wait for a VA signal, a block that had cached the old bytes sees the new.", true, wait),
        acquires("visibility::wait_timed", "After a timed waitSignal, a block that had cached the old bytes sees the new.", false, timed).needs(Feature::TimedWaits),
        acquires("visibility::wait_va_timed", "After a timed wait for a VA signal, a block that had cached the old bytes sees the new.", true, timed).needs(Feature::TimedWaits),
        acquires("visibility::read", "Once readSignal shows the signal, a block that had cached the old bytes sees the new.", false, read),
        acquires("visibility::read_va", "Once a VA signal is read as raised, a block that had cached the old bytes sees the new.", true, read),
        acquires("visibility::follow", "After waitSignalFollowShadow, a block that had cached the old bytes sees the new.", false, follow),
        rail_case("visibility::put_source", "A put sends what its thread wrote just before it.")
            .rules([2, 18])
            .catches([Fault::SignalBeforeData])
            .run(put_releases),
        rail_case("visibility::signal_then_get", "A signal announces what its thread wrote just before it, and after a flush a get's bytes replace the cached ones.")
            .rules([5, 18])
            .needs(Feature::Get)
            .catches([Fault::EarlyFlush])
            .run(signal_releases),
    ]
}

/// Each rank puts to itself, since a turn on a shared GPU starts with an empty cache. Even so a turn
/// may end at the wrong moment, which is why it is tried several times.
fn acquires<K: KernelCall + 'static>(
    id: &'static str,
    summary: &'static str,
    by_address: bool,
    call: fn(Peer, Span, Span, Holds, Holds, Awaited) -> K,
) -> Case {
    let case = rail_case(id, summary).rules([2, 18]).about_own_rank().sweep("try", 1..=3);
    let case = if by_address { case.needs(Feature::VaSignals) } else { case };
    case.catches([Fault::RelaxedWait]).run(move |t| {
        let (rank, (src, dst), flag) =
            (t.rank(), t.src_and_dst(2 * KI)?, t.scratch("flag", vec![0; 8])?);
        let cell = if by_address { t.signal_window(4, 0)?.cell(1) } else { DONE };
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        for block in 0..2 {
            let (old, fresh) = (Holds(dst, dst.of(rank)), Holds(dst, src.of(rank)));
            k.block(block).kernel(call(
                Peer(rank),
                flag,
                src,
                old,
                fresh,
                Awaited::from(rank, cell, 1),
            ));
        }
        t.assume(dst, src.of(rank))?;
        t.run(k)
    })
}

fn put_releases(t: &mut Test) -> Result<()> {
    let (src, dst) = t.src_and_dst(2 * KI)?;
    let gin = t.dev_comm(Resources::gin())?;
    let (dst, done) = (Arrives(dst, src.of(t.prev()).round(1)), Awaited::from(t.prev(), DONE, 1));
    let mut k = t.script(gin);
    k.kernel(PutReleases { next: Peer(t.next()), src: Written(src, 1), dst, done });
    t.run(k)
}

pub(crate) fn signal_releases(t: &mut Test) -> Result<()> {
    let (src, dst) = t.src_and_dst(2 * KI)?;
    let gin = t.dev_comm(Resources::gin())?;
    let written = src.of(t.prev()).round(1);
    t.assume(dst, written.clone())?;
    let mut k = t.script(gin);
    k.kernel(SignalReleases {
        next: Peer(t.next()),
        previous: Peer(t.prev()),
        src: Written(src, 1),
        old: Holds(dst, dst.of(t.rank())),
        fetched: Holds(dst, written),
        done: Awaited::from(t.prev(), DONE, 1),
        landed: Completion,
    });
    t.run(k)
}
