//! Counters: local completion of puts.

use gin_api::{Case, Resources};

use crate::scenario::{DONE, KI, SENT};

pub fn cases() -> Vec<Case> {
    vec![local(), with_signal()]
}

fn local() -> Case {
    Case::new(
        "counter::local",
        "A counter says that the source may be overwritten, with no kernel at the peer.",
    )
    .alias("WaitCounter_Local")
    .rules([5])
    .run(|t| {
        let (src, dst) = t.src_and_dst(64 * KI)?;
        let gin = t.dev_comm(Resources::gin())?;
        // Neighbours never have the same turn, even in a ring of odd length.
        let last = t.ranks() - 1;
        let turn_of = |rank: usize| if rank == last && last > 0 { 2 } else { rank % 2 };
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
    Case::new(
        "counter::with_signal",
        "One put delivers its bytes, a remote signal and a local counter.",
    )
    .alias("WaitCounterAndSignal")
    .rules([2, 5])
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
