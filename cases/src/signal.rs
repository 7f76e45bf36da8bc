//! Signals and their shadows.

use gin_api::{Case, Coop, Feature, Resources, signal};

use crate::scenario::{DONE, HEAD_START, KI, REPLY, SENT, with_large_pools};

pub fn cases() -> Vec<Case> {
    vec![no_payload(), add_and_shadow(), va(), high_id()]
}

fn no_payload() -> Case {
    Case::new(
        "signal::no_payload",
        "A signal needs no window, and a wait does not return before it is sent.",
    )
    .alias("Signal_NoPayload")
    .rules([2, 6])
    .run(|t| {
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        k.block(0).wait(DONE, 1);
        k.signal(t.prev(), REPLY);
        k.block(1).delay(HEAD_START);
        k.read(REPLY, 0).else_means("the consumer's wait returned before the signal was sent");
        k.signal(t.next(), DONE);
        k.wait(REPLY, 1).peer(t.next());
        t.run(k)
    })
}

fn high_id() -> Case {
    with_large_pools(Case::new("signal::high_id", "Signal 65536 is not signal 0."))
        .alias("Signal_HighIdNoOverflow")
        .rules([7])
        .run(|t| {
            let gin = t.dev_comm(Resources::signals(65537))?;
            let mut k = t.script(gin);
            k.signal(t.next(), signal(65536));
            k.poll(signal(65536), 1);
            t.run(k)
        })
}

fn add_and_shadow() -> Case {
    Case::new(
        "signal::add_and_shadow",
        "Adds accumulate, and the shadow can follow or lead the signal.",
    )
    .alias("SignalAdd_AndShadow")
    .rules([5, 6, 7])
    .run(|t| {
        let (src, dst) = t.src_and_dst(4 * 64)?;
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        k.put(t.next(), dst.slot(0, 64), src.slot(0, 64)).signal(DONE).add(5).counter(SENT);
        k.wait(DONE, 5);
        k.read(DONE, 5);
        k.expect(dst.slot(0, 64), src.of(t.prev()));
        k.wait(SENT, 1);
        t.run(k)?;

        let mut k = t.script(gin);
        k.put(t.next(), dst.at(64, 192), src.at(64, 192))
            .split(1, 3)
            .signal(DONE)
            .add(7)
            .counter(SENT);
        k.wait(DONE, 26);
        k.expect(dst.at(64, 192), src.at(64, 192).of(t.prev()));
        k.follow_shadow(DONE, 1, 0, 26).by(Coop::Block);
        k.wait(SENT, 4);
        t.run(k)?;

        let mut k = t.script(gin);
        k.raise_shadow(DONE, 100);
        k.signal(t.next(), DONE).add(100);
        k.meet_shadow(DONE, 126);
        k.read(SENT, 4);
        t.run(k)
    })
}

fn va() -> Case {
    Case::new("signal::va", "A put's signal can be a place in a window.")
        .alias("VASignal_Put")
        .rules([2, 8])
        .needs(Feature::VaSignals)
        .run(|t| {
            let (src, dst) = t.src_and_dst(4 * KI)?;
            let cell = t.signal_window(8, 0)?.cell(5);
            let gin = t.dev_comm(Resources::gin())?;
            let mut k = t.script(gin);
            k.put(t.next(), dst, src).signal(cell);
            k.wait(cell, 1);
            k.expect(dst, src.of(t.prev()));
            t.run(k)
        })
}
