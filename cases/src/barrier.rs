//! Barriers within a node, over the network, and over both.

use gin_api::{
    BarrierKind, Case, Entry, Feature, GinUse, Layout, Resources, Result, Script, Team, Test,
    signal,
};

use crate::scenario::HEAD_START;

const ROUNDS: usize = 16;

pub fn cases() -> Vec<Case> {
    vec![gin(), hybrid(), lsa()]
}

/// Each round, one rank of `team` comes late. Whoever leaves the barrier tells it so, and it must
/// have heard nothing when it enters. That needs no clock and no fence.
fn nobody_leaves_early(
    t: &mut Test,
    resources: Resources,
    team: Team,
    rounds: usize,
    enter: impl Fn(&mut Script) -> &mut Entry,
) -> Result<()> {
    let gin = t.dev_comm(Resources { signals: rounds as i32 + 2, ..resources })?;
    let members = t.comm()?.team(team);
    let (size, me) = (members.size as usize, members.rank as usize);
    let mut k = t.script(gin);
    for round in 0..rounds {
        let (late, left) = (round % size, signal(round as u64 + 1));
        if me == late {
            k.delay(HEAD_START);
            k.read(left, 0)
                .else_means(format!("a rank left round {round} before this one entered"));
            enter(&mut k);
            k.wait(left, size as u64 - 1).from_many();
        } else {
            enter(&mut k);
            k.signal(late, left).team(team);
        }
    }
    t.run(k)
}

/// Each round, every rank of a node stores a stamp at every other, one of them late, and checks
/// all stamps straight after the barrier.
fn stamps_are_visible(
    t: &mut Test,
    resources: Resources,
    rounds: usize,
    enter: impl Fn(&mut Script) -> &mut Entry,
) -> Result<()> {
    const STAMP: u64 = 64;
    let node = t.comm()?.team(Team::Lsa);
    let (size, me, first) =
        (node.size as usize, node.rank as usize, node.worldRankOfFirst as usize);
    let (src, dst) =
        (t.window("src", STAMP * rounds as u64)?, t.window("dst", STAMP * (rounds * size) as u64)?);
    let gin = t.dev_comm(resources)?;
    let mut k = t.script(gin);
    for round in 0..rounds {
        let (stamp, slot_of) =
            (src.slot(round, STAMP), |rank| dst.slot(round * size + rank, STAMP));
        if me == round % size {
            k.delay(HEAD_START);
        }
        for peer in 0..size {
            k.store(peer, slot_of(me), stamp).team(Team::Lsa);
        }
        enter(&mut k);
        for peer in 0..size {
            k.expect(slot_of(peer), stamp.of(first + peer));
        }
    }
    t.run(k)
}

fn gin() -> Case {
    Case::new("barrier::gin", "Nobody leaves the rail barrier before the last rank has entered.")
        .alias("Barrier_TwoRanks")
        .rules([9])
        .nodes(2)
        .run(|t| {
            let resources = Resources { railBarriers: 1, ..Resources::gin() };
            nobody_leaves_early(t, resources, Team::Rail, ROUNDS, |k| k.barrier(BarrierKind::Rail))
        })
}

fn lsa() -> Case {
    Case::new("barrier::lsa", "Stores before a node's barrier are visible after it, without GIN.")
        .alias("BarrierSession_LsaOnly")
        .rules([9])
        .uses(GinUse::WindowsOnly)
        .layout(Layout::Packed)
        .own_worker()
        .run(|t| {
            let resources = Resources { lsaBarriers: 1, ..Resources::default() };
            stamps_are_visible(t, resources, ROUNDS, |k| k.barrier(BarrierKind::Lsa))
        })
}

fn hybrid() -> Case {
    Case::new(
        "barrier::hybrid",
        "Nobody leaves the world barrier, local then rail, before the last rank has entered.",
    )
    .alias("BarrierSession_Hybrid")
    .rules([9])
    .needs(Feature::HybridBarrier)
    .layout(Layout::Mixed)
    .ranks(2)
    .run(|t| {
        let resources = Resources { hybridBarriers: 1, ..Resources::gin() };
        nobody_leaves_early(t, resources, Team::World, ROUNDS, |k| k.barrier(BarrierKind::Hybrid))
    })
}
