//! NVSHMEM's part of the page of defects.

use std::fmt::Write;

use gin_report::events::Status;
use gin_report::known::Defect;
use gin_targets::nvshmem::NVSHMEM;
use itertools::Itertools;

use crate::built_in_defects::{cases_of, list_of};
use crate::docs::joined;
use crate::docs_defects::{evidence, results_of, standing};
use crate::ledger::{Recorded, recorded_runs};

const RELEASES: [&str; 4] = ["3.4.5", "3.5.21", "3.7.2", "3.9.1"];

/// The backends on which some entry of a defect shows in `release`.
fn cell(entries: &[&Defect], all: &[Recorded], release: &str) -> String {
    let runs = || all.iter().filter(|it| it.run.target_version == release);
    let shows = |run: &&Recorded| entries.iter().any(|it| evidence(it, run).is_some());
    let backends = runs().filter(shows).filter_map(|it| it.run.backend.as_ref()).sorted().dedup();
    let results = runs().flat_map(|run| entries.iter().flat_map(move |it| results_of(it, run)));
    match joined(backends.map(|it| format!("`{it}`"))) {
        backends if !backends.is_empty() => backends,
        _ if !entries[0].was_seen() => "not tried".into(),
        _ if results.into_iter().all(|it| it.status == Status::Skip) => "n/a".into(),
        _ => "no".into(),
    }
}

/// The command and the first finding of the newest run that shows `defect`.
fn example(defect: &Defect, all: &[Recorded]) -> String {
    let shown = all.iter().rev().find_map(|it| Some((&it.run, evidence(defect, it)?)));
    assert_eq!(shown.is_some(), defect.was_seen(), "{}", defect.reason.get_ref());
    let Some((run, result)) = shown else { return "No case in the ledger shows it.\n".into() };
    let finding = result.findings.iter().find(|it| defect.describes(it)).unwrap();
    let (release, backend) = (&run.target_version, run.backend.as_ref().unwrap());
    format!(
        "```\n$ mpirun -np {} gin-tests --target nvshmem --backend {backend} --lib nvshmem-{release} --strict --exact {}\nrank {}: {}\n```\n",
        run.ranks, result.id, finding.rank, finding.message
    )
}

pub fn section() -> String {
    let is_shown = |it: &Recorded| it.run.target == "nvshmem" && it.run.ranks == 2;
    let all: Vec<_> = recorded_runs().into_values().filter(is_shown).collect();
    let list = list_of(NVSHMEM).0;
    let defects = list.iter().chunk_by(|it| it.reason.get_ref());
    let mut defects: Vec<_> = defects.into_iter().map(|(_, it)| it.collect_vec()).collect();
    defects.sort_by_key(|entries| entries[0].severity());
    let mut table = format!(
        "\n## NVSHMEM\n\nThe table names the [backends](targets.md#nvshmems-backends) on which a run of 2 ranks, over the \
        software adapter, shows\neach defect. The causes come from the releases' headers.\n\n\
        | defect | severity | {} |\n| --- | --- |{}\n",
        RELEASES.join(" | "),
        " --- |".repeat(RELEASES.len())
    );
    let mut sections = String::new();
    for entries in &defects {
        let first = entries[0];
        let (reason, severity) = (first.reason.get_ref(), first.severity().unwrap());
        let cells = RELEASES.map(|release| cell(entries, &all, release)).join(" | ");
        writeln!(table, "| {reason} | {severity} | {cells} |").unwrap();
        let details = entries.iter().map(|it| it.details.as_ref().unwrap().trim_end()).join("\n");
        let ids = entries.iter().flat_map(|it| cases_of(it)).unique().map(|id| format!("`{id}`"));
        let (scope, workaround) = (first.scope(), first.workaround().unwrap());
        let facts = format!("Listed for {scope}. Cases: {}. {workaround}", joined(ids));
        let (standing, example) = (standing(first), example(first, &all));
        write!(sections, "\n### {reason}\n\n{standing}\n\n{details}\n\n{facts}\n\n{example}")
            .unwrap();
    }
    table + &sections
}
