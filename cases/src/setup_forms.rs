//! The part of the `setup` group about the ways to ask for a devComm, and one devComm after another.

use gin_api::{
    Backend, BarrierKind, Case, Connection, Fault, Feature, Layout, Resources, Result, Split, Team,
    Test,
};

use crate::scenario::{
    carries_a_put, check_refusal, granted_or_refused, put_within, rail_case, without_gin,
};

pub fn cases() -> Vec<Case> {
    vec![
        in_group(),
        in_turn("setup::gin_after_none", "GIN works after a devComm without it.", [no_gin, full])
            .catches([Fault::DropTail]),
        in_turn(
            "setup::none_after_gin",
            "A devComm that asks for no GIN has no contexts, after one that has.",
            [full, no_contexts],
        )
        .needs(Feature::RailConnection)
        .rules([2, 10, 13])
        .catches([Fault::GinForAll]),
        connections(
            "setup::full_after_rail",
            "A full connection can follow a rail connection.",
            [rail, full],
        ),
        connections(
            "setup::rail_after_full",
            "A rail connection can follow a full connection.",
            [full, rail],
        ),
        older_version(),
        old_gin_is_refused(),
        logged_backend(),
    ]
}

type DevCommUse = fn(&mut Test) -> Result<()>;

fn full(t: &mut Test) -> Result<()> {
    let gin = t.dev_comm(Resources::gin())?;
    carries_a_put(t, gin)
}

fn rail(t: &mut Test) -> Result<()> {
    put_within(t, Team::Rail, Resources { connection: Connection::Rail, ..Resources::gin() })
}

/// Gives how many GIN contexts the devComm had all the same.
fn meet_without_gin(t: &mut Test) -> Result<i32> {
    let plain = t.dev_comm(without_gin())?;
    let mut k = t.script(plain);
    k.barrier(BarrierKind::Lsa);
    t.run(k).map(|()| plain.granted.contexts)
}

pub fn no_gin(t: &mut Test) -> Result<()> {
    meet_without_gin(t).map(drop)
}

fn no_contexts(t: &mut Test) -> Result<()> {
    let contexts = meet_without_gin(t)?;
    t.check_eq("ginContextCount without a connection", contexts, 0);
    Ok(())
}

/// The second devComm is made while the first lives, and again after both have gone.
fn in_turn(id: &'static str, summary: &'static str, [first, second]: [DevCommUse; 2]) -> Case {
    rail_case(id, summary).own_communicator().rules([2, 11, 13]).run(move |t| {
        first(t)?;
        second(t)?;
        t.release_all()?;
        second(t)
    })
}

fn connections(id: &'static str, summary: &'static str, order: [DevCommUse; 2]) -> Case {
    in_turn(id, summary, order)
        .needs(Feature::RailConnection)
        .needs(Feature::FullConnection)
        .layout(Layout::Mixed)
        .catches([Fault::DoubleStride])
}

fn in_group() -> Case {
    rail_case(
        "setup::in_group",
        "A devComm made in a group has its requirements, though they are freed before the group ends.",
    )
    .rules([2, 21])
    .catches([Fault::LateRequirements])
    .run(|t| {
        let gin = t.dev_comm_in_group(Resources::gin())?;
        carries_a_put(t, gin)
    })
}

fn version_case(id: &'static str, summary: &'static str) -> Case {
    rail_case(id, summary).own_worker().rules([11, 21])
}

fn older_version() -> Case {
    // NCCL 2.29.2 is the first whose requirements have a version, and 2.30.3 the first whose devComm has.
    let requests = [(22902, without_gin()), (23003, without_gin()), (23003, Resources::gin())];
    version_case(
        "setup::older_version",
        "A program built with an older release gets a devComm of that version, or is refused.",
    )
    .needs(Feature::Properties)
    .catches([Fault::WrongVersion])
    .run(move |t| {
        for (version, resources) in requests {
            let answer = t.try_dev_comm_of(version, resources);
            let Some(stamp) = granted_or_refused(t, "an older devComm", answer) else { break };
            t.check_eq("the devComm's version", stamp.unwrap_or(version), version);
        }
        Ok(())
    })
}

fn old_gin_is_refused() -> Case {
    version_case(
        "setup::old_gin_is_refused",
        "A program built with NCCL 2.29 is refused GIN, whose device code has changed since.",
    )
    .needs(Feature::VersionedDevComms)
    .needs(Feature::FullConnection)
    .catches([Fault::AcceptAnything])
    .run(|t| {
        for version in [22903, 22907] {
            let forced = Resources { connection: Connection::Forced, ..Resources::gin() };
            let answer = t.try_dev_comm_of(version, forced);
            check_refusal(t, &format!("GIN for version {version}"), answer);
        }
        t.abandon();
        Ok(())
    })
}

fn logged_backend() -> Case {
    rail_case(
        "setup::logged_backend",
        "The library's log names the backend that is in use, for each communicator.",
    )
    .needs(Feature::Log)
    .own_communicator()
    .rules([11])
    .catches([Fault::WrongBackend])
    .run(|t| {
        let backend = Backend(t.dev_comm(Resources::gin())?.granted.backend);
        let for_first = t.log()?.backends.len();
        if t.all_gather(&[(for_first > 0).into()]).concat().contains(&0) {
            return t.skip_unsupported(
                "needs a log that names the backend, which this release's does not",
            );
        }
        t.with_split(Split::Same, |_, second| second.dev_comm(Resources::gin()).map(drop))?;
        let named = t.log()?.backends;
        t.check(named.len() > for_first, "the log names no backend for the second communicator");
        named.into_iter().for_each(|it| t.check_eq("the backend in the log", it, backend));
        Ok(())
    })
}
