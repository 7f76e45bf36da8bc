//! What is not the same on all ranks.

use std::collections::BTreeSet;

use gin_provider::doctor::{Check, Level};
use gin_provider::{KnownVariables, note_on_sources};
use gin_report::words::agree;
use gin_setup::RankFacts;
use itertools::Itertools;

use crate::doctor::examination::Examination;

const NAME: &str = "differences";

pub(crate) fn differences(
    known: &KnownVariables,
    facts: &[RankFacts],
    examinations: &[Examination],
) -> Vec<Check> {
    let compare = |what: &str, level, value: &dyn Fn(usize) -> Option<String>| {
        let values = (0..facts.len()).map(|rank| value(rank).unwrap_or("none".into()));
        let remedy = "make them the same; Open MPI passes a variable on only with -x NAME";
        let mut finding = agree(what, values).err()?.to_string();
        finding.extend(facts.iter().map(|rank| note_on_sources(&rank.sources, &[what])).unique());
        Some(Check::new(NAME, level, finding, remedy))
    };
    let on_gpu = |rank: usize| examinations[rank].uses_gpu.then(|| &facts[rank]);
    let mut found = vec![
        compare("the library's version", Level::Blocker, &|rank| {
            examinations[rank].assessment.release.clone()
        }),
        compare("the GPU", Level::Warning, &|rank| {
            Some(on_gpu(rank)?.gpus().first()?.model.clone())
        }),
        compare("the driver", Level::Warning, &|rank| on_gpu(rank)?.machine.kernel_driver.clone()),
        compare("the count of RDMA devices", Level::Warning, &|rank| {
            examinations[rank].uses_network.then(|| facts[rank].machine.rdma.len().to_string())
        }),
    ];
    let properties = |rank: usize| &examinations[rank].assessment.properties;
    for name in (0..facts.len()).flat_map(properties).map(|it| &it.name).unique() {
        found.push(compare(name, Level::Warning, &|rank| {
            properties(rank).iter().find(|it| it.name == *name)?.value.clone()
        }));
    }
    let names: BTreeSet<_> = facts.iter().flat_map(|rank| rank.variables.keys()).collect();
    for name in names.into_iter().filter(|name| known.host_id != Some(name.as_str())) {
        let level = if known.is_gate(name) { Level::Blocker } else { Level::Warning };
        found.push(compare(name, level, &|rank| {
            facts[rank].variables.get(name).map(|value| format!("{value:?}"))
        }));
    }
    let found: Vec<_> = found.into_iter().flatten().collect();
    if found.is_empty() {
        vec![Check::ok(NAME, "the ranks agree on versions, hardware and settings")]
    } else {
        found
    }
}
