//! The part of the `cooperative` group about barriers.

use gin_api::kernel::{Arrives, Barrier, KernelCall, Peer};
use gin_api::{
    BarrierKind, Case, Fault, Feature, Form, GinUse, Layout, Resources, Result, Span, Team, Test,
};

use crate::scenario::{KI, UNEVEN_THREADS, every_barrier, worded};

gin_api::include_kernels!("cooperative_barrier.cu");

pub fn cases() -> Vec<Case> {
    use BarrierKind::{Hybrid, HybridRail, Rail, World};
    let plain = |late, to, src, dst, barrier| BlockGinBarrier { late, to, src, dst, barrier };
    let timed = |late, to, src, dst, barrier| BlockTimedGinBarrier { late, to, src, dst, barrier };
    let hybrid = |late, to, src, dst, barrier| BlockHybridBarrier { late, to, src, dst, barrier };
    vec![
        within_node("cooperative::lsa_barrier", "barrier", Form::Plain),
        within_node("cooperative::lsa_barrier_split", "arrive and wait", Form::Split),
        within_node("cooperative::lsa_barrier_timed", "timed barrier", Form::Timed)
            .needs(Feature::TimedBarriers),
        over_network("cooperative::rail_barrier", "rail barrier")
            .run(move |t| announces_put(t, Rail, plain)),
        over_network("cooperative::rail_barrier_timed", "timed rail barrier")
            .run(move |t| announces_put(t, Rail, timed)),
        over_network("cooperative::world_barrier", "world barrier")
            .needs(Feature::FullConnection)
            .run(move |t| announces_put(t, World, plain)),
        over_network("cooperative::hybrid_barrier", "hybrid barrier")
            .layout(Layout::Mixed)
            .run(move |t| announces_put(t, Hybrid, hybrid)),
        over_network("cooperative::hybrid_rail_barrier", "hybrid barrier on the rail alone")
            .run(move |t| announces_put(t, HybridRail, hybrid)),
        over_network("cooperative::coop_any_barrier", "barrier through ncclCoopAny")
            .needs(Feature::CoopAny)
            .run(|t| {
                announces_put(t, Rail, |late, to, src, dst, barrier| AnyBarrier {
                    late,
                    to,
                    src,
                    dst,
                    barrier,
                })
            }),
        over_network("cooperative::all_contexts_barrier", "barrier on all contexts")
            .contexts(2)
            .run(|t| {
                let fetched = t.window("fetched", 2 * KI)?;
                announces_put(t, Rail, |late, to: Peer, src: Span, dst, barrier| {
                    let fetched = Arrives(fetched, src.of(to.0));
                    BlockAllContextsBarrier { late, to, src, dst, fetched, barrier }
                })
            }),
    ]
}

/// Every other rank of a ring is late, and then the others are.
fn uneven(id: &'static str, summary: &'static str) -> Case {
    Case::new(id, summary)
        .rules([9, 17])
        .sweep("late", [0, 1])
        .catches([Fault::LostEntrySync, Fault::LostBarrierSync])
}

fn within_node(id: &'static str, barrier: &str, form: Form) -> Case {
    uneven(
        id,
        worded(format!("Within a node, a block's {barrier} announces a late thread's stores, and holds every thread.")),
    )
    .uses(GinUse::WindowsOnly)
    .layout(Layout::Packed)
    .ranks(2)
    .run(move |t| {
        let node = t.gin_host()?.team(Team::Lsa);
        if node.size < 2 {
            return t.skip("needs two ranks in a node");
        }
        let beside =
            |distance| (node.worldRankOfFirst + (node.rank + distance) % node.size) as usize;
        let ((src, dst), second) = (t.src_and_dst(2 * KI)?, t.window("second", 2 * KI)?);
        let [dst, second] = [dst, second].map(|it| Arrives(it, src.of(beside(node.size - 1))));
        let gin = t.dev_comm(Resources { lsaBarriers: 1, ..Resources::default() })?;
        let (late, barrier) =
            (node.rank as u64 % 2 == t.param("late"), Barrier(BarrierKind::Lsa, 0));
        let mut k = t.script(gin);
        k.threads(UNEVEN_THREADS).kernel(BlockLsaBarrier {
            form,
            late,
            to: Peer(beside(1)),
            src,
            dst,
            second,
            barrier,
        });
        t.run(k)
    })
}

fn over_network(id: &'static str, barrier: &str) -> Case {
    uneven(
        id,
        worded(format!("A block's {barrier} fences a late thread's put, and holds every thread.")),
    )
    .uses(GinUse::Rail)
    .needs(Feature::Fences)
    .nodes(2)
}

/// Puts to the next rank of the rail, on context 1 if there is one. `call` gets the kernel's arguments.
fn announces_put<K: KernelCall>(
    t: &mut Test,
    kind: BarrierKind,
    call: impl Fn(bool, Peer, Span, Arrives, Barrier) -> K,
) -> Result<()> {
    let (src, dst) = t.src_and_dst(2 * KI)?;
    let gin = t.dev_comm(Resources { ownBarriers: 0, ..every_barrier(t, 1) })?;
    let (node, ranks) = (t.placement().node_size, t.ranks());
    let (to, from) = ((t.rank() + node) % ranks, (t.rank() + ranks - node) % ranks);
    let late = (t.rank() / node) as u64 % 2 == t.param("late");
    let mut k = t.script(gin);
    k.threads(UNEVEN_THREADS).context(1);
    k.kernel(call(late, Peer(to), src, Arrives(dst, src.of(from)), Barrier(kind, 0)));
    t.run(k)
}
