//! Creating devComms, and what the communicator says about itself.

use gin_api::{
    Backend, BarrierKind, Case, Connection, Fault, Feature, GinUse, Layout, Query, Resources,
    Setting, Team, counter, signal,
};

use crate::scenario::{DONE, SENT, carries_a_put, is_refused, put_within, rail_case, worded};

pub fn cases() -> Vec<Case> {
    vec![
        properties(),
        teams(),
        resource_list(),
        resource_buffer(),
        accepts(
            "setup::force_enable",
            "The deprecated ginForceEnable gives a full connection.",
            Resources { connection: Connection::Forced, ..Resources::gin() },
        )
        .needs(Feature::FullConnection)
        .catches([Fault::IgnoreForceEnable])
        .own_communicator(),
        accepts(
            "setup::traffic_class",
            "A devComm with a traffic class carries a put.",
            Resources { trafficClass: 4, ..Resources::gin() },
        )
        .needs(Feature::TrafficClass)
        .catches([Fault::ClassLosesData]),
        accepts(
            "setup::weak_only",
            "A devComm that waives strong and VA signals still has signals that cover their own \
             put.",
            Resources { weakOnly: true, noVaSignals: true, ..Resources::gin() },
        )
        .needs(Feature::Strengths)
        .catches([Fault::SignalBeforeData]),
        accepts(
            "setup::custom_array",
            "A devComm connected only to its neighbours carries a put.",
            Resources { connection: Connection::Neighbours, ..Resources::gin() },
        )
        .needs(Feature::CustomArray)
        .needs(Feature::FullConnection)
        .catches([Fault::IgnorePeerArray])
        .own_communicator(),
        backend_choice(),
        custom_stride(),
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
    .rules([11])
    .catches([Fault::AcceptAnything])
    .run(|t| is_refused(t, "a GIN devComm while GIN is disabled", Resources::gin()))
}

fn oversized_pool(id: &'static str, variable: &'static str) -> Case {
    accepts(
        id,
        worded(format!("An {variable} of 2^30 is clamped, and a put still works.")),
        Resources::gin(),
    )
    .needs(Feature::PoolVariables)
    .catches([Fault::UnclampedPool])
    .setting(Setting::Forced(variable, 1 << 30))
}

fn properties() -> Case {
    rail_case(
        "setup::properties",
        "The communicator reports the backend in use and the layout's count of local teams.",
    )
    .alias("Properties_NLsaTeams")
    .needs(Feature::TeamCount)
    .layout(Layout::Mixed)
    .rules([11])
    .catches([Fault::WrongTeams])
    .run(|t| {
        let properties = t.gin_host()?.properties()?;
        let gin = t.dev_comm(Resources::gin())?;
        let requested = t.requested_backend().unwrap_or(Backend(gin.granted.backend));
        let between_all = if t.support().full_connection { requested } else { Backend::NONE };
        t.check_eq("ginType", Backend(properties.backend), between_all);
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

fn rail() -> Case {
    rail_case("setup::rail", "With NCCL_CROSS_NIC=0, a rail devComm is created and carries a put.")
        .alias("RailConnection_Create")
        .rules([2])
        .needs(Feature::RailConnection)
        .layout(Layout::Mixed)
        .setting(Setting::Exactly("NCCL_CROSS_NIC", 0))
        .own_worker()
        .catches([Fault::DoubleStride, Fault::DropTail])
        .run(|t| {
            put_within(
                t,
                Team::Rail,
                Resources { connection: Connection::Rail, ..Resources::gin() },
            )
        })
}

/// A devComm made from `resources` carries a put.
fn accepts(id: &'static str, summary: &'static str, resources: Resources) -> Case {
    rail_case(id, summary).rules([2]).catches([Fault::DropTail]).run(move |t| {
        let gin = t.dev_comm(resources)?;
        carries_a_put(t, gin)
    })
}

fn teams() -> Case {
    rail_case(
        "setup::teams",
        "Host and device agree with the layout on the world, node and rail teams.",
    )
    .layout(Layout::Mixed)
    .rules([11])
    .catches([Fault::WrongTeams])
    .run(|t| {
        let gin = t.dev_comm(Resources::gin())?;
        let (rank, ranks, node) =
            (t.rank() as u64, t.ranks() as u64, t.placement().node_size as u64);
        let mut k = t.script(gin);
        for (team, size, me, stride) in [
            (Team::World, ranks, rank, 1),
            (Team::Lsa, node, rank % node, 1),
            (Team::Rail, ranks / node, rank / node, node),
        ] {
            let (host, first) = (t.gin_host()?.team(team), rank - me * stride);
            let seen = [host.size, host.rank, host.stride, host.worldRankOfFirst].map(|n| n as u64);
            t.check_eq(
                &format!("the {team:?} team's size, rank, stride and first rank"),
                seen,
                [size, me, stride, first],
            );
            t.check_eq("this rank within its node", host.lsaRankOfSelf as u64, rank % node);
            k.query(Query::TeamSize).team(team).gives(size);
            k.query(Query::TeamRank).team(team).gives(me);
            k.query(Query::TeamStride).team(team).gives(stride);
            k.query(Query::RankToWorld)
                .team(team)
                .peer(size as usize - 1)
                .gives(first + (size - 1) * stride);
        }
        t.run(k)
    })
}

fn resource_list() -> Case {
    rail_case(
        "setup::resource_list",
        "Cells from the resource list work, and are apart from the numbered ones.",
    )
    .rules([7])
    .catches([Fault::DoubleSignal])
    .run(|t| {
        let (src, dst) = t.src_and_dst(64)?;
        let gin = t.dev_comm(Resources { ownSignals: 3, ownCounters: 3, ..Resources::gin() })?;
        let own_signal = signal(u64::from(gin.granted.firstOwnSignal) + 1);
        let own_counter = counter(u64::from(gin.granted.firstOwnCounter) + 1);
        let mut k = t.script(gin);
        k.put(t.next(), dst, src).signal(own_signal).add(5).counter(own_counter);
        k.wait(own_signal, 5);
        k.wait(own_counter, 1);
        k.expect(dst, src.of(t.prev()));
        k.read(DONE, 0);
        k.read(SENT, 0);
        t.run(k)
    })
}

fn resource_buffer() -> Case {
    const WORDS: usize = 300;
    const ALIGNMENT: u64 = 1024;
    Case::new(
        "setup::resource_buffer",
        "A buffer from the resource list is aligned, apart from the barriers, and visible within \
         the node.",
    )
    .uses(GinUse::WindowsOnly)
    .layout(Layout::Mixed)
    .rules([12])
    .catches([Fault::SkewPointer])
    .run(|t| {
        let buffer = Resources {
            ownBufferBytes: 8 * WORDS as u64,
            ownBufferAlign: ALIGNMENT,
            ..Resources::default()
        };
        let gin = t.dev_comm(Resources { lsaBarriers: 1, ..buffer })?;
        let node = t.gin_host()?.team(Team::Lsa);
        let neighbour = (node.rank + 1) % node.size;
        let stamp = |lsa_rank: i32, word: usize| {
            (node.worldRankOfFirst + lsa_rank + 1) as u64 * 1000 + word as u64
        };
        let mut k = t.script(gin);
        for word in [0, WORDS - 1] {
            k.query(Query::WriteBuffer)
                .index(word)
                .arguments(stamp(node.rank, word), ALIGNMENT)
                .gives(0);
            k.barrier(BarrierKind::Lsa);
            k.query(Query::ReadBuffer)
                .index(word)
                .peer(neighbour as usize)
                .gives(stamp(neighbour, word));
        }
        t.run(k)
    })
}

fn backend_choice() -> Case {
    rail_case(
        "setup::backend_choice",
        "A devComm can ask for the reported backend by name, and for the library's own version.",
    )
    .rules([2])
    .needs(Feature::BackendChoice)
    .catches([Fault::WrongBackend, Fault::DropTail])
    .run(|t| {
        let properties = t.gin_host()?.properties()?;
        t.check_eq("ginSupport for the backend in use", properties.backendListed, 1);
        let gin = t.dev_comm(Resources {
            backend: properties.railBackend,
            runtimeVersion: true,
            ..Resources::gin()
        })?;
        t.check_eq(
            "the devComm's backend",
            Backend(gin.granted.backend),
            Backend(properties.railBackend),
        );
        carries_a_put(t, gin)
    })
}

fn custom_stride() -> Case {
    rail_case(
        "setup::custom_stride",
        "A devComm connected at the rail's stride carries a put along it.",
    )
    .rules([2])
    .needs(Feature::CustomStride)
    .needs(Feature::FullConnection)
    .layout(Layout::Mixed)
    .catches([Fault::DoubleStride, Fault::DropTail])
    .run(|t| {
        let (stride, properties) =
            (t.gin_host()?.team(Team::Rail).stride, t.gin_host()?.properties()?);
        t.check_eq("ginMinStride, where every pair can connect,", properties.minStride, 1);
        t.check(
            properties.fullyConnectable == 1,
            "ginConnectionType is not FULL, though every pair can connect",
        );
        put_within(
            t,
            Team::Rail,
            Resources { connection: Connection::Stride, stride, ..Resources::gin() },
        )
    })
}
