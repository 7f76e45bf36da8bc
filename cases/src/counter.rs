//! Counters: local completion of puts.

use gin_api::{Case, Fault, Feature, Resources, counter};

use crate::scenario::{COOPS, DONE, HEAD_START, KI, SENT, rail_case, settle, with_large_pools};

pub fn cases() -> Vec<Case> {
    vec![local(), with_signal(), weak(), wrap_around(), reset(), burst(), high_id()]
}

fn local() -> Case {
    rail_case(
        "counter::local",
        "A counter says that the source may be overwritten, with no kernel at the peer.",
    )
    .alias("WaitCounter_Local")
    .rules([5])
    .catches([Fault::EarlyCounter, Fault::EarlyFlush])
    .run(|t| {
        let (src, dst) = t.src_and_dst(64 * KI)?;
        let gin = t.dev_comm(Resources::gin())?;
        // Neighbours never have the same turn, even in a ring of odd length.
        let (stride, last) = (t.stride(), t.ranks() / t.stride() - 1);
        let turn_of =
            |rank: usize| if rank / stride == last && last > 0 { 2 } else { rank / stride % 2 };
        for turn in 0..3 {
            let mut k = t.script(gin);
            if turn_of(t.rank()) == turn {
                k.put(t.next(), dst, src).counter(SENT);
                k.wait(SENT, 1);
                k.fill(src, 1);
            }
            if turn_of(t.prev()) == turn {
                k.expect_eventually(dst, src.of(t.prev()));
            }
            t.run(k)?;
        }
        Ok(())
    })
}

fn with_signal() -> Case {
    rail_case(
        "counter::with_signal",
        "One put delivers its bytes, a remote signal and a local counter.",
    )
    .alias("WaitCounterAndSignal")
    .rules([2, 5])
    .catches([Fault::EarlyCounter, Fault::DropTail])
    .run(|t| {
        let (src, dst) = t.src_and_dst(4 * KI)?;
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        k.put(t.next(), dst, src).signal(DONE).counter(SENT);
        k.wait(SENT, 1);
        k.fill(src, 1);
        k.wait(DONE, 1);
        k.expect(dst, src.of(t.prev()));
        t.run(k)
    })
}

fn weak() -> Case {
    rail_case(
        "counter::weak",
        "ncclGin_WeakCounterInc says that its put's source may be overwritten.",
    )
    .rules([5])
    .needs(Feature::Strengths)
    .catches([Fault::EarlyCounter])
    .run(|t| {
        let (src, dst) = t.src_and_dst(64 * KI)?;
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        k.put(t.next(), dst, src).weak_counter(SENT);
        k.wait(SENT, 1);
        k.fill(src, 1);
        settle(t, &mut k, &[(dst, src)], 1);
        t.run(k)
    })
}

fn wrap_around() -> Case {
    rail_case(
        "counter::wrap_around",
        "Each coop's waits and reads use only the low `bits`, across the wrap.",
    )
    .rules([6])
    .catches([Fault::IgnoreBits, Fault::NoopWait])
    .run(|t| {
        let (src, dst) = t.src_and_dst(7 * 8)?;
        let gin = t.dev_comm(Resources::gin())?;
        for (round, coop) in (1..).zip(COOPS) {
            let mut k = t.script(gin);
            k.wait(SENT, 7 * round % 16).bits(4).by(coop).leaving(7 * round);
            k.read(SENT, 7 * round % 16).bits(4);
            k.block(1).delay(HEAD_START);
            k.put(t.next(), dst, src).split(1, 7).counter(SENT);
            settle(t, &mut k, &[(dst, src)], round);
            t.run(k)?;
        }
        Ok(())
    })
}

fn reset() -> Case {
    rail_case("counter::reset", "A reset zeroes that counter alone, and it counts on from there.")
        .rules([7])
        .catches([Fault::NoopReset])
        .run(|t| {
            let (src, dst) = t.src_and_dst(3 * 64)?;
            let gin = t.dev_comm(Resources::gin())?;
            let mut k = t.script(gin);
            k.put(t.next(), dst, src).split(1, 3).counter(SENT);
            k.put(t.next(), dst, src).counter(counter(2));
            k.wait(SENT, 3);
            k.wait(counter(2), 1);
            k.reset(SENT);
            k.read(SENT, 0).else_means("the reset had no effect");
            k.put(t.next(), dst, src).counter(SENT);
            k.wait(SENT, 1);
            settle(t, &mut k, &[(dst, src)], 1);
            t.run(k)
        })
}

fn burst() -> Case {
    rail_case("counter::burst", "512 puts from 128 threads count exactly.")
        .rules([5, 7])
        .catches([Fault::EarlyCounter])
        .run(|t| {
            let (src, dst) = t.src_and_dst(512 * 32)?;
            let gin = t.dev_comm(Resources::gin())?;
            let mut k = t.script(gin);
            k.threads(128).put(t.next(), dst, src).split(128, 4).counter(SENT);
            k.wait(SENT, 512);
            k.fill(src, 1);
            settle(t, &mut k, &[(dst, src)], 1);
            t.run(k)
        })
}

fn high_id() -> Case {
    with_large_pools(rail_case("counter::high_id", "Counter 65536 is not counter 0."))
        .rules([7])
        .catches([Fault::ShortCounterId])
        .run(|t| {
            let (src, dst) = t.src_and_dst(64)?;
            let gin = t.dev_comm(Resources { counters: 65537, ..Resources::gin() })?;
            let mut k = t.script(gin);
            k.put(t.next(), dst, src).counter(counter(65536));
            k.poll(counter(65536), 1).unless_raised(counter(0));
            settle(t, &mut k, &[(dst, src)], 1);
            t.run(k)
        })
}
