//! Several contexts of one devComm.

use gin_api::{Case, Feature, Resources, Result, Test, signal};

use crate::scenario::KI;

pub fn cases() -> Vec<Case> {
    vec![four(), three(), exclusive()]
}

/// Block `i` puts 1 KiB into its own 4 KiB slot on context `i`, with signal `i`.
fn a_block_for_each_context(t: &mut Test, resources: Resources) -> Result<()> {
    let contexts = resources.contexts as usize;
    let (src, dst) = t.src_and_dst(4 * KI * contexts as u64)?;
    let gin = t.dev_comm(resources)?;
    let mut k = t.script(gin);
    for i in 0..contexts {
        let (src, dst) = (src.slot(i, 4 * KI).at(0, KI), dst.slot(i, 4 * KI).at(0, KI));
        k.block(i).context(i).put(t.next(), dst, src).signal(signal(i as u64));
        k.wait(signal(i as u64), 1);
        k.expect(dst, src.of(t.prev()));
    }
    t.run(k)
}

fn four() -> Case {
    Case::new("context::four", "Each of four contexts carries its own block's put and signal.")
        .alias("MultiContext_AllFourRoute")
        .rules([2, 7, 10])
        .contexts(4)
        .run(|t| a_block_for_each_context(t, Resources::contexts(4)))
}

fn three() -> Case {
    Case::new(
        "context::three",
        "Six blocks share three contexts, and each context counts its own two.",
    )
    .alias("MultiContext_NonPowerOf2")
    .rules([2, 7, 10])
    .contexts(3)
    .run(|t| {
        let (src, dst) = t.src_and_dst(6 * KI)?;
        let gin = t.dev_comm(Resources::contexts(3))?;
        let contexts = gin.contexts.min(3);
        let mut k = t.script(gin);
        for block in 0..6 {
            let (src, dst) = (src.slot(block, KI), dst.slot(block, KI));
            k.block(block).context(block % contexts).put(t.next(), dst, src).signal(signal(0));
            k.wait(signal(0), 6 / contexts as u64);
            k.expect(dst, src.of(t.prev()));
        }
        t.run(k)
    })
}

fn exclusive() -> Case {
    Case::new("context::exclusive", "Two exclusive contexts each carry a put and a signal.")
        .alias("MultiContext_Exclusive")
        .rules([2, 7])
        .needs(Feature::ExclusiveContexts)
        .contexts(2)
        .own_worker()
        .run(|t| {
            a_block_for_each_context(t, Resources { exclusive: true, ..Resources::contexts(2) })
        })
}
