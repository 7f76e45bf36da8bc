//! Barriers as synchronisation: within a node, over the network, and over both.

use gin_api::BarrierKind::{
    self, Hybrid, HybridLsa, HybridRail, Lsa, OwnHybrid, OwnLsa, OwnWorld, Rail, World,
};
use gin_api::{
    Case, Coop, DevComm, Entry, Fault, Feature, Form, GinUse, Layout, Resources, Result, Script,
    Team, Test, signal,
};

use crate::scenario::{Enter, HEAD_START, every_barrier, rail_case};

const CORE_ROUNDS: usize = 16;
const ROUNDS: usize = 4;
/// The ids below stay unused, so that a barrier which strays onto them is seen, and hangs nothing.
const FIRST_SIGNAL: u64 = 16;

pub fn cases() -> Vec<Case> {
    vec![
        gin(),
        world(),
        own_handle(),
        own_handle_forms(),
        own_hybrid(),
        cooperation(),
        functions(),
        indices(),
        across_launches(),
        pools(),
        hybrid(),
        hybrid_forms(),
        hybrid_functions(),
        lsa_forms(),
        lsa_through_hybrid(),
        lsa(),
    ]
}

/// Each round, one rank of `team` comes late. Whoever leaves the barrier tells it so, and it must
/// have heard nothing when it enters. That needs no clock and no fence. Each round uses a signal
/// of its own. On a fabric of rails, only the ranks of its own rail can tell it.
fn add_rounds(
    t: &mut Test,
    k: &mut Script,
    team: Team,
    rounds: impl Iterator<Item = usize>,
    enter: impl Fn(&mut Script) -> &mut Entry,
) -> Result<()> {
    let members = t.gin_host()?.team(team);
    let (size, me) = (members.size as usize, members.rank as usize);
    let stride = if team == Team::World { t.stride() } else { 1 };
    if size == stride {
        return t.skip("needs 2 nodes; the job has 1");
    }
    for round in rounds {
        let (late, left) = (round % size, signal(FIRST_SIGNAL + round as u64));
        if me == late {
            k.delay(HEAD_START);
            k.read(left, 0)
                .else_means(format!("a rank left round {round} before this one entered"));
            enter(k);
            k.wait(left, (size / stride) as u64 - 1).from_many();
        } else {
            enter(k);
            if me % stride == late % stride {
                k.signal(late, left).team(team);
            }
        }
    }
    Ok(())
}

fn dev_comm_for(t: &mut Test, barriers: i32) -> Result<DevComm> {
    t.dev_comm(Resources { signals: 48, ..every_barrier(t, barriers) })
}

/// `rounds` rounds of each way of entering, one after the other.
fn nobody_leaves_early(t: &mut Test, team: Team, rounds: usize, ways: &[Enter]) -> Result<()> {
    let gin = dev_comm_for(t, 1)?;
    let mut k = t.script(gin);
    for (i, enter) in ways.iter().enumerate() {
        add_rounds(t, &mut k, team, i * rounds..(i + 1) * rounds, enter)?;
    }
    t.run(k)
}

/// A block for each barrier, all at once and each with a different rank late.
fn side_by_side(t: &mut Test, barriers: &[(BarrierKind, usize)]) -> Result<()> {
    let gin = dev_comm_for(t, 4)?;
    let mut k = t.script(gin);
    for (block, &(kind, index)) in barriers.iter().enumerate() {
        let (first, team) =
            (block * (ROUNDS + 1), if kind == Rail { Team::Rail } else { Team::World });
        add_rounds(t, k.block(block), team, first..first + ROUNDS, |k| {
            k.barrier(kind).index(index)
        })?;
    }
    t.run(k)
}

/// Each round, every rank of a node stores a stamp at every other, one of them late, and checks
/// all stamps straight after the barrier.
fn stamps_are_visible(
    t: &mut Test,
    resources: Resources,
    rounds_each: usize,
    ways: &[Enter],
) -> Result<()> {
    const STAMP: u64 = 64;
    let (node, rounds) = (t.gin_host()?.team(Team::Lsa), rounds_each * ways.len());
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
        ways[round / rounds_each](&mut k);
        for peer in 0..size {
            k.expect(slot_of(peer), stamp.of(first + peer));
        }
    }
    t.run(k)
}

fn over_gin(id: &'static str, summary: &'static str) -> Case {
    rail_case(id, summary).catches([Fault::NoopBarrier]).rules([9]).nodes(2)
}

fn over_both(id: &'static str, summary: &'static str) -> Case {
    rail_case(id, summary)
        .catches([Fault::NoopBarrier])
        .rules([9])
        .needs(Feature::HybridBarrier)
        .layout(Layout::Mixed)
        .ranks(2)
}

fn within_node(id: &'static str, summary: &'static str) -> Case {
    rail_case(id, summary).catches([Fault::NoopBarrier]).rules([9]).layout(Layout::Packed)
}

fn gin() -> Case {
    over_gin("barrier::gin", "Nobody leaves the rail barrier before the last rank has entered.")
        .alias("Barrier_TwoRanks")
        .run(|t| nobody_leaves_early(t, Team::Rail, CORE_ROUNDS, &[|k| k.barrier(Rail)]))
}

fn world() -> Case {
    over_gin(
        "barrier::world",
        "Nobody leaves the built-in world barrier early, on either of two contexts.",
    )
    .needs(Feature::WorldBarrier)
    .needs(Feature::FullConnection)
    .layout(Layout::Mixed)
    .run(|t| {
        nobody_leaves_early(
            t,
            Team::World,
            ROUNDS,
            &[|k| k.barrier(World), |k| k.context(1).barrier(World)],
        )
    })
}

fn own_handle() -> Case {
    over_gin(
        "barrier::own_handle",
        "Nobody leaves early from a barrier made with ncclGinBarrierCreateRequirement.",
    )
    .uses(GinUse::Full)
    .run(|t| nobody_leaves_early(t, Team::World, ROUNDS, &[|k| k.barrier(OwnWorld)]))
}

fn own_handle_forms() -> Case {
    over_gin(
        "barrier::own_handle_forms",
        "A program's own handle works in ncclGinBarrier, and on all contexts.",
    )
    .uses(GinUse::Full)
    .needs(Feature::Fences)
    .run(|t| {
        nobody_leaves_early(
            t,
            Team::World,
            ROUNDS,
            &[
                |k| k.barrier(OwnWorld).form(Form::Function),
                |k| k.barrier(OwnWorld).form(Form::Function).all_contexts(),
                |k| k.barrier(OwnWorld).all_contexts(),
            ],
        )
    })
}

fn own_hybrid() -> Case {
    over_both(
        "barrier::own_hybrid",
        "Nobody leaves early from a hybrid session on a program's own handles.",
    )
    .nodes(2)
    .run(|t| nobody_leaves_early(t, Team::World, ROUNDS, &[|k| k.barrier(OwnHybrid)]))
}

fn cooperation() -> Case {
    over_gin("barrier::cooperation", "A thread or a warp can enter a GIN barrier.").run(|t| {
        nobody_leaves_early(
            t,
            Team::Rail,
            ROUNDS,
            &[|k| k.barrier(Rail).by(Coop::Thread), |k| k.barrier(Rail).by(Coop::Warp)],
        )
    })
}

fn functions() -> Case {
    over_gin(
        "barrier::functions",
        "Each ncclGinBarrier function is a barrier, on one context or on all.",
    )
    .needs(Feature::Fences)
    .run(|t| {
        nobody_leaves_early(
            t,
            Team::Rail,
            ROUNDS,
            &[
                |k| k.barrier(Rail).form(Form::Function),
                |k| k.barrier(Rail).form(Form::Function).all_contexts(),
            ],
        )?;
        if !t.support().full_connection {
            return Ok(());
        }
        nobody_leaves_early(
            t,
            Team::World,
            ROUNDS,
            &[
                |k| k.barrier(World).form(Form::Function),
                |k| k.barrier(World).form(Form::Function).all_contexts(),
            ],
        )
    })
}

fn indices() -> Case {
    over_gin("barrier::indices", "Four indices of one pool are four separate barriers.")
        .run(|t| side_by_side(t, &[0, 1, 2, 3].map(|index| (Rail, index))))
}

fn pools() -> Case {
    over_both(
        "barrier::pools",
        "Index 0 of the rail, hybrid and world pools are separate barriers.",
    )
    .needs(Feature::FullConnection)
    .nodes(2)
    .run(|t| side_by_side(t, &[Rail, Hybrid, World].map(|kind| (kind, 0))))
}

fn across_launches() -> Case {
    over_gin("barrier::across_launches", "A barrier keeps its place from one kernel to the next.")
        .run(|t| {
            let gin = dev_comm_for(t, 1)?;
            for round in 0..ROUNDS {
                let mut k = t.script(gin);
                add_rounds(t, &mut k, Team::Rail, round..round + 1, |k| k.barrier(Rail))?;
                t.run(k)?;
            }
            Ok(())
        })
}

fn hybrid() -> Case {
    over_both(
        "barrier::hybrid",
        "Nobody leaves the world barrier, local then rail, before the last rank has entered.",
    )
    .alias("BarrierSession_Hybrid")
    .run(|t| nobody_leaves_early(t, Team::World, CORE_ROUNDS, &[|k| k.barrier(Hybrid)]))
}

fn hybrid_forms() -> Case {
    over_both(
        "barrier::hybrid_forms",
        "A hybrid session works in its two halves, and on the rail alone.",
    )
    .nodes(2)
    .run(|t| {
        nobody_leaves_early(t, Team::World, ROUNDS, &[|k| k.barrier(Hybrid).form(Form::Split)])?;
        nobody_leaves_early(t, Team::Rail, ROUNDS, &[|k| k.barrier(HybridRail)])
    })
}

fn hybrid_functions() -> Case {
    over_both("barrier::hybrid_functions", "Both ncclBarrier functions are barriers.")
        .needs(Feature::Fences)
        .nodes(2)
        .run(|t| {
            nobody_leaves_early(
                t,
                Team::World,
                ROUNDS,
                &[|k| k.barrier(Hybrid).form(Form::Function)],
            )?;
            nobody_leaves_early(
                t,
                Team::Rail,
                ROUNDS,
                &[|k| k.barrier(HybridRail).form(Form::Function)],
            )
        })
}

fn lsa() -> Case {
    within_node("barrier::lsa", "Stores before a node's barrier are visible after it, without GIN.")
        .alias("BarrierSession_LsaOnly")
        .uses(GinUse::WindowsOnly)
        .own_communicator()
        .run(|t| {
            stamps_are_visible(
                t,
                Resources { lsaBarriers: 1, ..Resources::default() },
                CORE_ROUNDS,
                &[|k| k.barrier(Lsa)],
            )
        })
}

fn lsa_forms() -> Case {
    within_node(
        "barrier::lsa_forms",
        "A node's barrier works as arrive and wait, for each coop, at any index, and from a \
         program's own handle.",
    )
    .uses(GinUse::WindowsOnly)
    .run(|t| {
        stamps_are_visible(
            t,
            Resources { lsaBarriers: 3, ownBarriers: 2, ..Resources::default() },
            ROUNDS,
            &[
                |k| k.barrier(Lsa).form(Form::Split),
                |k| k.barrier(Lsa).by(Coop::Thread).index(1),
                |k| k.barrier(Lsa).by(Coop::Warp).index(2),
                |k| k.barrier(OwnLsa).index(1),
            ],
        )
    })
}

fn lsa_through_hybrid() -> Case {
    within_node(
        "barrier::lsa_through_hybrid",
        "A hybrid session on the node, or on the world, makes the node's stores visible.",
    )
    .needs(Feature::HybridBarrier)
    .run(|t| {
        stamps_are_visible(
            t,
            every_barrier(t, 1),
            ROUNDS,
            &[|k| k.barrier(HybridLsa), |k| k.barrier(Hybrid)],
        )
    })
}
