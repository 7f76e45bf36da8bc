//! Several contexts of one devComm.

use gin_api::{Case, Fault, Feature, Resources, Result, Sharing, Test, signal};

use crate::scenario::{DONE, KI, SENT, plain_windows, rail_case};

pub fn cases() -> Vec<Case> {
    vec![four(), three(), same_id(), sharing_modes(), exclusive(), deep_ep()]
}

/// `resources`, without its counters if a large job cannot afford their queue pairs.
fn affordable(t: &Test, resources: Resources) -> Resources {
    if t.can_afford(&resources) { resources } else { Resources { counters: 0, ..resources } }
}

/// Block `i` puts 1 KiB into its own 4 KiB slot on context `i`, with signal `i`.
fn a_block_for_each_context(t: &mut Test, resources: Resources) -> Result<()> {
    let contexts = resources.contexts as usize;
    let (src, dst) = plain_windows(t, 4 * KI * contexts as u64)?;
    let gin = t.dev_comm(affordable(t, resources))?;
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
    rail_case("context::four", "Each of four contexts carries its own block's put and signal.")
        .alias("MultiContext_AllFourRoute")
        .rules([2, 7, 10])
        .contexts(4)
        .catches([Fault::ContextAlias, Fault::Overrun])
        .run(|t| a_block_for_each_context(t, Resources::contexts(4)))
}

fn three() -> Case {
    rail_case(
        "context::three",
        "Six blocks share three contexts, and each context counts its own two.",
    )
    .alias("MultiContext_NonPowerOf2")
    .rules([2, 7, 10])
    .contexts(3)
    .catches([Fault::ContextAlias])
    .run(|t| {
        let (src, dst) = t.src_and_dst(6 * KI)?;
        let gin = t.dev_comm(Resources::contexts(3))?;
        let mut k = t.script(gin);
        for block in 0..6 {
            let (src, dst) = (src.slot(block, KI), dst.slot(block, KI));
            k.block(block).context(block % 3).put(t.next(), dst, src).signal(signal(0));
            k.wait(signal(0), 2);
            k.expect(dst, src.of(t.prev()));
        }
        t.run(k)
    })
}

fn exclusive() -> Case {
    rail_case("context::exclusive", "Two exclusive contexts each carry a put and a signal.")
        .alias("MultiContext_Exclusive")
        .rules([2, 7])
        .needs(Feature::ExclusiveContexts)
        .contexts(2)
        .own_communicator()
        .catches([Fault::ContextAlias])
        .run(|t| {
            a_block_for_each_context(t, Resources { exclusive: true, ..Resources::contexts(2) })
        })
}

/// Every context that was granted sends its own number to the same signal id, and counts it.
fn the_same_ids_on_every_context(t: &mut Test, resources: Resources) -> Result<()> {
    let resources = affordable(t, resources);
    let (gin, has_counters) = (t.dev_comm(resources)?, resources.counters > 0);
    let (src, dst) = plain_windows(t, 64 * gin.contexts as u64)?;
    let mut k = t.script(gin);
    for i in 0..gin.contexts {
        let put = k.context(i).put(t.next(), dst.slot(i, 64), src.slot(i, 64));
        put.signal(DONE).add(i as u64 + 1);
        if has_counters {
            put.counter(SENT);
        }
    }
    for i in 0..gin.contexts {
        k.context(i).wait(DONE, i as u64 + 1);
        k.expect(dst.slot(i, 64), src.slot(i, 64).of(t.prev()));
        if has_counters {
            k.wait(SENT, 1);
        }
    }
    t.run(k)
}

fn same_id() -> Case {
    rail_case(
        "context::same_id",
        "However many contexts are granted, each works and keeps its cells apart.",
    )
    .rules([7, 10])
    .sweep("contexts", [1, 2, 5, 8])
    .catches([Fault::ContextAlias])
    .run(|t| the_same_ids_on_every_context(t, Resources::contexts(t.param("contexts") as i32)))
}

fn deep_ep() -> Case {
    rail_case(
        "context::deep_ep",
        "129 exclusive contexts at queue depth 1024, as DeepEP asks for, all work.",
    )
    .rules([7, 10])
    .needs(Feature::ExclusiveContexts)
    .contexts(129)
    .own_communicator()
    .catches([Fault::ContextAlias])
    .run(|t| {
        let resources = Resources { exclusive: true, queueDepth: 1024, ..Resources::contexts(129) };
        the_same_ids_on_every_context(t, resources)
    })
}

fn sharing_modes() -> Case {
    rail_case(
        "context::sharing_modes",
        "A context works when it is declared to be used by one thread, one block or the whole GPU.",
    )
    .rules([1, 2])
    .needs(Feature::SharingModes)
    .contexts(3)
    .catches([Fault::ContextAlias, Fault::DropTail])
    .run(|t| {
        let (src, dst) = t.src_and_dst(3 * 4 * KI)?;
        let gin = t.dev_comm(Resources::contexts(3))?;
        let mut k = t.script(gin);
        let modes = [(Sharing::Thread, 1), (Sharing::Block, 64), (Sharing::Gpu, 64)];
        for (i, (sharing, lanes)) in modes.into_iter().enumerate() {
            let (dst, src) = (dst.slot(i, 4 * KI), src.slot(i, 4 * KI));
            k.block(i)
                .context(i)
                .put(t.next(), dst, src)
                .signal(DONE)
                .sharing(sharing)
                .split(lanes, 64 / lanes);
            k.flush().sharing(sharing);
            k.wait(DONE, 64).sharing(sharing);
            k.expect(dst, src.of(t.prev()));
        }
        t.run(k)
    })
}
