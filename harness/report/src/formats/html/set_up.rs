//! What was tested, and where.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{MOST_SHOWN, lines};
use crate::events::Run;
use crate::hosts::{devices, locate};
use crate::words::{count, group_ranks, name_ranks};

const MOST_UNFOLDED: usize = 8;

/// A long list must not push the cases out of sight.
fn folded(values: &[String]) -> Markup {
    match values {
        [first, rest @ ..] if values.len() > MOST_UNFOLDED => {
            html! { details { summary { (first) " ..." } (lines(rest)) } }
        }
        few => lines(few),
    }
}

pub(super) fn table(run: &Run) -> Markup {
    if run.nic.is_empty() {
        return Markup::default();
    }
    let describe_host = |(host, ranks): &(&String, Vec<usize>)| {
        let has = run.machines.iter().find(|machine| machine.host == **host).map(|machine| {
            let parts = [
                count(machine.cpus, "CPU"),
                count(machine.gpus.len(), "GPU"),
                count(machine.nics.len(), "RDMA NIC"),
            ];
            format!("; {}", parts.join(", "))
        });
        format!("{host}: {}{}", name_ranks(ranks), has.unwrap_or_default())
    };
    let hosts = group_ranks(run.rank_hosts.iter().enumerate());
    let more = (hosts.len() > MOST_SHOWN).then(|| format!("and {} more", hosts.len() - MOST_SHOWN));
    let assignments = |variables: &BTreeMap<String, String>| {
        variables.iter().map(|(name, value)| format!("{name}={value}")).collect()
    };
    let used = |rank| devices(rank, run).map(|_| locate(&[rank], run));
    let rows: [(&str, Vec<String>); 10] = [
        ("emulated system", run.emulate.iter().cloned().collect()),
        (
            "device",
            vec![
                run.gpu.as_ref().map_or(run.device.clone(), |gpu| format!("{}, {gpu}", run.device)),
            ],
        ),
        (
            "network",
            vec![format!(
                "{}, {} backend",
                run.nic_in_words(),
                run.backend.as_deref().unwrap_or("no")
            )],
        ),
        ("hosts", hosts.iter().take(MOST_SHOWN).map(describe_host).chain(more).collect()),
        ("ranks", (0..run.ranks.min(MOST_SHOWN)).filter_map(used).collect()),
        ("seed", vec![format!("{}{}", run.seed, if run.chaos { ", with chaos" } else { "" })]),
        ("planted fault", run.fault.iter().map(ToString::to_string).collect()),
        ("set by the user", assignments(&run.variables)),
        ("set by the suite", assignments(&run.environment)),
        ("gin-tests", vec![run.suite_version.clone()]),
    ];
    html! {
        h2 { "Set-up" }
        table.facts {
            @for (name, values) in rows.iter().filter(|(_, values)| !values.is_empty()) {
                tr { th { (name) } td { (folded(values)) } }
            }
        }
    }
}
