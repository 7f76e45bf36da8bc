//! Making a devComm, as statements of the host.

use anyhow::{Result, ensure};
use gin_api::{Connection, Resources};

use crate::repro::text::nested;

pub fn has_listed_resources(wanted: &Resources) -> bool {
    wanted.ownBarriers + wanted.ownSignals + wanted.ownCounters > 0
}

/// Defines `devComm` with `number` after it, and likewise `listed` if it has such resources.
pub fn create(number: usize, wanted: &Resources) -> Result<Vec<String>> {
    ensure!(wanted.ownBufferBytes == 0, "it asks for a resource buffer");
    let mut lines = vec!["ncclDevCommRequirements needs = noRequirements();".to_owned()];
    let kind = |kind| format!("needs.ginConnectionType = NCCL_GIN_CONNECTION_{kind};");
    lines.extend(match wanted.connection {
        Connection::None => vec![],
        Connection::Full => vec!["connectFully(needs);".into()],
        Connection::Forced => vec!["needs.ginForceEnable = true;".into()],
        Connection::Rail => vec![kind("RAIL")],
        Connection::Stride => {
            vec![kind("CUSTOM_STRIDE"), format!("needs.ginCustomStride = {};", wanted.stride)]
        }
        Connection::Neighbours => vec![
            kind("CUSTOM_ARRAY"),
            "int neighbours[] = {next, prev};".into(),
            "needs.ginCustomArray = neighbours;".into(),
            "needs.ginCustomArrayCount = next == prev ? 1 : 2;".into(),
        ],
    });
    let counts = [
        ("ginContextCount", wanted.contexts),
        ("ginSignalCount", wanted.signals),
        ("ginCounterCount", wanted.counters),
        ("ginQueueDepth", wanted.queueDepth),
        ("ginTrafficClass", wanted.trafficClass),
        ("barrierCount", wanted.hybridBarriers),
        ("lsaBarrierCount", wanted.lsaBarriers),
        ("railGinBarrierCount", wanted.railBarriers),
        ("worldGinBarrierCount", wanted.worldBarriers),
    ];
    lines.extend(
        counts
            .iter()
            .filter(|it| it.1 != 0)
            .map(|(field, count)| format!("needs.{field} = {count};")),
    );
    let backend = format!("ginType = ncclGinType_t({})", wanted.backend);
    let switches = [
        (wanted.exclusive, "ginExclusiveContexts = true"),
        (wanted.weakOnly, "ginStrongSignalsRequired = false"),
        (wanted.noVaSignals, "ginVaSignalsRequired = false"),
        (wanted.runtimeVersion, "useRuntimeVersion = true"),
        (wanted.backend != 0, &backend),
    ];
    lines.extend(switches.iter().filter(|it| it.0).map(|(_, setting)| format!("needs.{setting};")));
    let mut variables = vec![format!("ncclDevComm devComm{number};")];
    if has_listed_resources(wanted) {
        variables.push(format!("Listed listed{number} = {{}};"));
        lines.extend(list(&format!("listed{number}"), wanted));
    }
    lines.push(format!("CHECK(ncclDevCommCreate(comm, &needs, &devComm{number}));"));
    Ok([variables, nested("", lines)].concat())
}

fn list(listed: &str, wanted: &Resources) -> Vec<String> {
    let (barriers, mut entries) = (wanted.ownBarriers, Vec::new());
    if barriers > 0 {
        entries.push(vec![format!("CHECK(ncclLsaBarrierCreateRequirement(ncclTeamLsa(comm), {barriers}, &{listed}.lsaBarrier, &ENTRY));")]);
    }
    if barriers > 0 && wanted.connection != Connection::None {
        entries.extend([("World", "world"), ("Rail", "rail")].map(|(team, handle)| {
            vec![format!("CHECK(ncclGinBarrierCreateRequirement(comm, ncclTeam{team}(comm), {barriers}, &{listed}.{handle}Barrier, &ENTRY));")]
        }));
    }
    if wanted.ownSignals + wanted.ownCounters > 0 {
        let cells = [("Signal", wanted.ownSignals), ("Counter", wanted.ownCounters)];
        entries.push(Vec::from_iter(cells.into_iter().flat_map(|(kind, count)| {
            [
                format!("ENTRY.gin{kind}Count = {count};"),
                format!("ENTRY.outGin{kind}Start = &{listed}.first{kind};"),
            ]
        })));
    }
    let mut lines = vec![format!("ncclDevResourceRequirements list[{}] = {{}};", entries.len())];
    for (index, entry) in entries.iter().enumerate() {
        lines.extend(entry.iter().map(|line| line.replace("ENTRY", &format!("list[{index}]"))));
    }
    lines.extend(
        (1..entries.len()).map(|index| format!("list[{}].next = &list[{index}];", index - 1)),
    );
    lines.push("needs.resourceRequirementsList = list;".into());
    lines
}
