//! The part of the `timeout` group about what a timed call guarantees when it succeeds, which is all
//! that its plain form does.

use std::time::Duration;

use gin_api::{
    Case, Condition, Coop, Entry, Fault, Feature, Resources, Result, Script, Span, Test,
};

use crate::scenario::{COOPS, DONE, HEAD_START, KI, SENT, rail_case};

const LINK_DELAY: Duration = Duration::from_millis(5);
const SLOT: u64 = 4 * KI;

/// Makes the call that waits for `count` requests to `peer`, by one coop.
type Complete = fn(&mut Script, usize, u64, Coop) -> &mut Entry;

pub fn cases() -> Vec<Case> {
    let timed = |id, summary| rail_case(id, summary).needs(Feature::TimedWaits);
    // Distance 0 is a rank to itself.
    let completes = |id, summary| timed(id, summary).rules([5, 6]).sweep("distance", [0, 1]);
    let flushes = |id, summary| completes(id, summary).catches([Fault::EarlyFlush]);
    let flush: Complete = |k, _, _, coop| k.flush().by(coop);
    let counter: Complete = |k, _, count, coop| k.wait(SENT, count).by(coop);
    let request: Complete = |k, peer, _, coop| {
        k.flush_async(peer, 0).by(coop);
        k.wait_request(0).by(coop)
    };
    vec![
        flushes("timeout::flush_source", "After a timed flush, the last put's source is free.")
            .run(move |t| source_is_free(t, flush, false)),
        flushes("timeout::request_source", "After a timed wait for a flushAsync, the last put's source is free.")
            .needs(Feature::FlushAsync)
            .run(move |t| source_is_free(t, request, false)),
        completes("timeout::counter_source", "After a timed wait for a counter, the last put's source is free.")
            .catches([Fault::EarlyCounter, Fault::NoopWait])
            .run(move |t| source_is_free(t, counter, true)),
        flushes("timeout::flush_get", "After a timed flush, the last get has landed.")
            .needs(Feature::Get)
            .run(move |t| get_has_landed(t, flush)),
        flushes("timeout::request_get", "After a timed wait for a flushAsync, the last get has landed.")
            .needs(Feature::Get)
            .needs(Feature::FlushAsync)
            .run(move |t| get_has_landed(t, request)),
        timed("timeout::wrap_around", "Timed waits use only the low `bits`, compare across the wrap, and are not met by one too few.")
            .needs(Feature::VaSignals)
            .rules([6])
            .catches([Fault::IgnoreBits, Fault::NoopWait, Fault::HideTimeout])
            .run(wrap_around),
    ]
}

/// The peers to which and from which this rank's requests go, over a slow link.
fn slow_peers(t: &Test) -> (usize, usize) {
    let (to, from) =
        if t.param("distance") == 0 { (t.rank(), t.rank()) } else { (t.next(), t.prev()) };
    t.set_nic(Condition::SlowLink { peer: to, delay: LINK_DELAY });
    (to, from)
}

/// Makes a request for each half of a slot. The first is complete when the second is made, and nothing
/// follows the second, so a wait that stops one request short returns at once.
fn in_two_requests(k: &mut Script, [dst, src]: [Span; 2], post: impl Fn(&mut Script, Span, Span)) {
    post(k, dst.slot(0, SLOT / 2), src.slot(0, SLOT / 2));
    k.delay(2 * LINK_DELAY);
    post(k, dst.slot(1, SLOT / 2), src.slot(1, SLOT / 2));
}

fn source_is_free(t: &mut Test, complete: Complete, is_counted: bool) -> Result<()> {
    let ((src, dst), gin) = (t.src_and_dst(3 * SLOT)?, t.dev_comm(Resources::gin())?);
    let ((to, from), mut k) = (slow_peers(t), t.script(gin));
    for (i, coop) in COOPS.into_iter().enumerate() {
        let slots @ [dst, src] = [dst, src].map(|it| it.slot(i, SLOT));
        in_two_requests(&mut k, slots, |k, dst, src| {
            let put = k.put(to, dst, src);
            if is_counted {
                put.counter(SENT);
            }
        });
        complete(&mut k, to, 2 * (i as u64 + 1), coop).in_time();
        k.fill(src, 1);
        k.expect_eventually(dst, src.of(from));
    }
    k.flush();
    t.run(k)
}

fn get_has_landed(t: &mut Test, complete: Complete) -> Result<()> {
    let ((src, dst), gin) = (t.src_and_dst(3 * SLOT)?, t.dev_comm(Resources::gin())?);
    let ((peer, _), mut k) = (slow_peers(t), t.script(gin));
    for (i, coop) in COOPS.into_iter().enumerate() {
        let slots @ [dst, src] = [dst, src].map(|it| it.slot(i, SLOT));
        in_two_requests(&mut k, slots, |k, dst, src| _ = k.get(peer, dst, src));
        complete(&mut k, peer, 0, coop).in_time();
        k.expect(dst, src.of(peer));
    }
    // So that nothing is left on its way if a timed call was early.
    k.flush();
    t.run(k)
}

/// Each round adds 7 to a signal, a VA signal and a counter, so the third passes the top of 4 bits.
fn wrap_around(t: &mut Test) -> Result<()> {
    let ((src, dst), va) = (t.src_and_dst(7 * 8)?, t.signal_window(4, 0)?.cell(1));
    let gin = t.dev_comm(Resources::gin())?;
    for (total, coop) in [7, 14, 21].into_iter().zip(COOPS) {
        let mut k = t.script(gin);
        for (block, cell) in [DONE, va, SENT].into_iter().enumerate() {
            k.block(block).wait(cell, total % 16).bits(4).by(coop).in_time().leaving(total);
            k.wait(cell, total - 7).bits(4).by(coop).in_time().at_once().leaving(total);
            k.wait(cell, (total + 1) % 16).bits(4).by(coop).times_out().at_once();
        }
        k.block(0).expect(dst, src.of(t.prev()));
        k.block(3).delay(HEAD_START);
        k.put(t.next(), dst, src).split(1, 7).signal(DONE).counter(SENT);
        k.signal(t.next(), va).split(1, 7);
        t.run(k)?;
    }
    Ok(())
}
