//! The part of the `signal` group about a signal that has been reset. Some backends leave its memory as
//! it is and remember an offset, which every later read and wait must then take off.

use gin_api::{Case, Coop, DevComm, Fault, Feature, Resources, Result, Test};

use crate::scenario::{DONE, HEAD_START, rail_case};

pub fn cases() -> Vec<Case> {
    vec![shadow_after_reset(), wrap_after_reset()]
}

/// A devComm whose `DONE` has reached `value`, as has its shadow, and has then been reset.
fn reset_at(t: &mut Test, value: u64) -> Result<DevComm> {
    let gin = t.dev_comm(Resources::gin())?;
    let mut k = t.script(gin);
    k.raise_shadow(DONE, value);
    k.signal(t.next(), DONE).add(value);
    k.wait(DONE, value);
    k.reset(DONE);
    k.read_shadow(DONE, 0);
    t.run(k).map(|()| gin)
}

fn shadow_after_reset() -> Case {
    rail_case(
        "signal::shadow_after_reset",
        "After a reset, meeting and following the shadow count from 0.",
    )
    .rules([6, 7])
    .needs(Feature::AtomicAdds)
    .catches([Fault::NoopReset, Fault::NoopWait])
    .run(|t| {
        let gin = reset_at(t, 100)?;
        let mut k = t.script(gin);
        k.raise_shadow(DONE, 5);
        k.meet_shadow(DONE, 5);
        k.block(1).delay(HEAD_START);
        k.signal(t.next(), DONE).add(5);
        t.run(k)?;

        let mut k = t.script(gin);
        k.follow_shadow(DONE, 1, 5, 7).by(Coop::Block);
        k.block(1).delay(HEAD_START);
        k.signal(t.next(), DONE).add(7);
        t.run(k)
    })
}

fn wrap_after_reset() -> Case {
    const STEP: u64 = 0x6000_0001;
    rail_case(
        "signal::wrap_after_reset",
        "After a reset just below 2^32, the low 32 bits count from 0 and wrap.",
    )
    .rules([6, 7])
    .needs(Feature::AtomicAdds)
    .catches([Fault::NoopReset, Fault::IgnoreBits])
    .run(|t| {
        let gin = reset_at(t, 0xFFFF_FFF0)?;
        for total in [STEP, 2 * STEP, 3 * STEP] {
            let (mut k, low) = (t.script(gin), total & 0xFFFF_FFFF);
            k.wait(DONE, low).bits(32).leaving(total);
            k.read(DONE, low).bits(32);
            k.block(1).delay(HEAD_START);
            k.signal(t.next(), DONE).add(STEP);
            t.run(k)?;
        }
        Ok(())
    })
}
