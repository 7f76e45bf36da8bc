//! Creating devComms, and what the communicator says about itself.

use gin_api::{
    Backend, Case, Connection, Feature, GinUse, Layout, Resources, Result, Setting, Team, Test,
};

use crate::scenario::{DONE, KI, carries_a_put, is_refused};

pub fn cases() -> Vec<Case> {
    vec![
        properties(),
        rail(),
        disabled_is_rejected(),
        oversized_pool("setup::oversized_signal_pool", "NCCL_GIN_SIGNAL_POOL_SIZE")
            .alias("Invalid_SignalPool"),
        oversized_pool("setup::oversized_counter_pool", "NCCL_GIN_COUNTER_POOL_SIZE")
            .alias("Invalid_CounterPool"),
    ]
}

fn disabled_is_rejected() -> Case {
    Case::new(
        "setup::disabled_is_rejected",
        "With NCCL_GIN_ENABLE=0, asking for GIN is invalid usage or an invalid argument.",
    )
    .alias("Disable_Error")
    .uses(GinUse::Nothing)
    .setting(Setting::Forced("NCCL_GIN_ENABLE", 0))
    .own_worker()
    .run(|t| is_refused(t, "a GIN devComm while GIN is disabled", Resources::gin()))
}

fn oversized_pool(id: &'static str, variable: &'static str) -> Case {
    Case::new(id, "A pool size of 2^30 is clamped, and a put still works.")
        .rules([2])
        .needs(Feature::PoolVariables)
        .setting(Setting::Forced(variable, 1 << 30))
        .run(|t| {
            let gin = t.dev_comm(Resources::gin())?;
            carries_a_put(t, gin)
        })
}

fn properties() -> Case {
    Case::new(
        "setup::properties",
        "The communicator reports the backend in use and the layout's count of local teams.",
    )
    .alias("Properties_NLsaTeams")
    .needs(Feature::TeamCount)
    .layout(Layout::Mixed)
    .run(|t| {
        let properties = t.comm()?.properties()?;
        let gin = t.dev_comm(Resources::gin())?;
        let requested = t.requested_backend().unwrap_or(Backend(gin.granted.backend));
        t.check_eq("ginType", Backend(properties.backend), requested);
        t.check_eq("railedGinType", Backend(properties.railBackend), requested);
        t.check_eq("the devComm's backend", Backend(gin.granted.backend), requested);
        t.check_eq(
            "rank and nRanks",
            (properties.rank, properties.ranks),
            (t.rank() as i32, t.ranks() as i32),
        );
        t.check_eq("deviceApiSupport", properties.deviceApi, 1);
        t.check_eq("nLsaTeams", properties.lsaTeams as usize, t.ranks() / t.placement().node_size);
        Ok(())
    })
}

/// A put to the next rank of this rank's rail.
fn put_along_rail(t: &mut Test, resources: Resources) -> Result<()> {
    let rail = t.comm()?.team(Team::Rail);
    let (src, dst) = t.src_and_dst(4 * KI)?;
    let gin = t.dev_comm(resources)?;
    let from = (t.rank() + t.ranks() - rail.stride as usize) % t.ranks();
    let mut k = t.script(gin);
    k.put(((rail.rank + 1) % rail.size) as usize, dst, src).team(Team::Rail).signal(DONE);
    k.wait(DONE, 1).peer(from);
    k.expect(dst, src.of(from));
    t.run(k)
}

fn rail() -> Case {
    Case::new("setup::rail", "With NCCL_CROSS_NIC=0, a rail devComm is created and carries a put.")
        .alias("RailConnection_Create")
        .rules([2])
        .needs(Feature::RailConnection)
        .uses(GinUse::Rail)
        .layout(Layout::Mixed)
        .setting(Setting::Exactly("NCCL_CROSS_NIC", 0))
        .own_worker()
        .run(|t| put_along_rail(t, Resources { connection: Connection::Rail, ..Resources::gin() }))
}
