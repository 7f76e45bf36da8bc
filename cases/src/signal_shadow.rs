//! The part of the `signal` group about shadows.

use gin_api::{Case, Coop, Fault, Feature, Resources};

use crate::scenario::{COOPS, DONE, HEAD_START, REPLY, SENT, rail_case, worded};

pub fn cases() -> Vec<Case> {
    vec![
        add_and_shadow(),
        shadow_pointer(),
        meet_shadow(),
        follow("signal::follow_by_block", Coop::Block),
        follow("signal::follow_by_warp", Coop::Warp),
        follow("signal::follow_by_thread", Coop::Thread),
    ]
}

fn add_and_shadow() -> Case {
    rail_case(
        "signal::add_and_shadow",
        "Adds accumulate, and the shadow can follow or lead the signal.",
    )
    .alias("SignalAdd_AndShadow")
    .rules([5, 6, 7])
    .catches([Fault::DoubleSignal, Fault::StuckShadow])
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

fn shadow_pointer() -> Case {
    rail_case(
        "signal::shadow_pointer",
        "Each signal of each context has its own shadow, which a reset zeroes.",
    )
    .rules([7])
    .contexts(2)
    .catches([Fault::StuckShadow, Fault::NoopReset, Fault::ContextAlias])
    .run(|t| {
        let gin = t.dev_comm(Resources::gin())?;
        let mut k = t.script(gin);
        k.context(0).write_shadow(DONE, 1 << 40);
        k.raise_shadow(DONE, 5);
        k.raise_shadow(REPLY, 7);
        k.context(1).read_shadow(DONE, 0);
        k.raise_shadow(DONE, 9);
        k.context(0).read_shadow(DONE, (1 << 40) + 5);
        k.reset(DONE);
        k.read_shadow(DONE, 0);
        k.read_shadow(REPLY, 7);
        k.context(1).read_shadow(DONE, 9);
        t.run(k)
    })
}

fn meet_shadow() -> Case {
    rail_case(
        "signal::meet_shadow",
        "Each coop waits until the signal meets its shadow, in the low `bits`.",
    )
    .rules([6])
    .catches([Fault::NoopWait, Fault::StuckShadow])
    .run(|t| {
        let gin = t.dev_comm(Resources::gin())?;
        for (round, coop) in (1..).zip(COOPS) {
            let mut k = t.script(gin);
            // The part above 8 bits is never sent, so only a narrow comparison is met.
            k.raise_shadow(DONE, 0x1000 + 100);
            k.meet_shadow(DONE, 100 * round).bits(8).by(coop);
            k.block(1).delay(HEAD_START);
            k.signal(t.next(), DONE).add(100);
            t.run(k)?;
        }
        Ok(())
    })
}

fn follow(id: &'static str, coop: Coop) -> Case {
    let caller = format!("{coop:?}").to_lowercase();
    rail_case(id, worded(format!("A {caller} that follows the shadow gets its old value and the change, in 64 or 16 bits.")))
        .rules([6])
        .needs(Feature::AtomicAdds)
        .catches([Fault::StuckShadow, Fault::NoopWait]).run(move |t| {
            let gin = t.dev_comm(Resources::gin())?;
            for (addend, bits, before, total) in [(0x5_FFF0, 0, 0, 0x5_FFF0), (0x30, 16, 0xFFF0, 0x6_0020)] {
                let mut k = t.script(gin);
                k.follow_shadow(DONE, 2, before, addend).bits(bits).by(coop).leaving(total);
                k.read_shadow(DONE, total);
                k.block(1).delay(HEAD_START);
                k.signal(t.next(), DONE).add(addend);
                t.run(k)?;
            }
            Ok(())
        })
}
