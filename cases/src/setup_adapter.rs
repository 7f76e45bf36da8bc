//! The part of the `setup` group that asks the soft NIC what a devComm has made of it.

use gin_api::Setting::Forced;
use gin_api::{
    Case, CommOptions, Connection, Fault, Feature, Layout, Resources, Result, Team, Test,
};

use crate::scenario::{carries_a_put, put_within, rail_case};

/// A service level on InfiniBand. On RoCE it is a type of service, whose two lowest bits are not the
/// sender's to set.
const CLASS: i32 = 4;

pub fn cases() -> Vec<Case> {
    vec![
        in_class(
            "setup::class_of_dev_comm",
            "Every connection of a devComm is in the class that ginTrafficClass names.",
            CLASS,
        ),
        in_class(
            "setup::class_of_communicator",
            "Every connection of a devComm that names no traffic class is in its communicator's.",
            0,
        )
        .communicator(CommOptions { trafficClass: CLASS, ..CommOptions::default() }),
        Case::new(
            "setup::rail_queue_pairs",
            "A rail devComm makes fewer queue pairs than a full one, if it makes any.",
        )
        .needs(Feature::RailConnection)
        .needs(Feature::SoftNic)
        .layout(Layout::Grid)
        .rules([33])
        .catches([Fault::ConnectAll])
        .run(rail_queue_pairs),
    ]
}

/// A communicator's first devComm also makes the connections over which the library sets up the rest.
fn set_up_gin(t: &mut Test) -> Result<()> {
    t.dev_comm(Resources::gin()).map(drop)
}

fn in_class(id: &'static str, summary: &'static str, of_dev_comm: i32) -> Case {
    let case = rail_case(id, summary).needs(Feature::TrafficClass).needs(Feature::SoftNic);
    // Each of these outranks the program's choice.
    let variables = ["NCCL_IB_SL", "NCCL_IB_TC", "NCCL_GIN_IB_TC"];
    let case = variables.into_iter().fold(case, |case, name| case.setting(Forced(name, -1)));
    case.rules([33]).catches([Fault::IgnoreClass]).run(move |t| {
        set_up_gin(t)?;
        t.take_traffic_classes();
        let gin = t.dev_comm(Resources { trafficClass: of_dev_comm, ..Resources::gin() })?;
        let classes = t.take_traffic_classes();
        t.check_eq("the list of its connections' classes", classes, vec![CLASS as u32]);
        carries_a_put(t, gin)
    })
}

fn rail_queue_pairs(t: &mut Test) -> Result<()> {
    set_up_gin(t)?;
    let mut made_by = |connection| {
        let before = t.queue_pairs_made();
        t.dev_comm(Resources { connection, ..Resources::gin() })
            .map(|_| t.queue_pairs_made() - before)
    };
    let (full, rail) = (made_by(Connection::Full)?, made_by(Connection::Rail)?);
    let wrong = format!("a rail devComm made {rail} queue pairs, and a full one {full}");
    t.check(rail < full || rail == 0, wrong);
    put_within(t, Team::Rail, Resources { connection: Connection::Rail, ..Resources::gin() })
}
