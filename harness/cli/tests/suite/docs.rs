//! The generated pages are current. `UPDATE_DOCS=1 ci/test docs` rewrites them.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;

use gin_api::{Case, Fault, Layout};
use gin_provider::NicKind;
use gin_report::events::{CaseResult, Status};
use gin_report::known::{Defect, KnownDefects, Vocabulary};
use gin_report::report::Report;
use strum::{EnumMessage, VariantArray, VariantNames};

use crate::job::{project_file, recorded_reports};

const MARK: &str = "<!-- Generated from here on: UPDATE_DOCS=1 ci/test docs -->\n";
const RELEASES: [&str; 6] = ["2.28.9", "2.29.3", "2.29.7", "2.30.7", "2.31.2", "2.32.7"];

fn assert_current(page: &str, generated: &str) {
    let text = fs::read_to_string(project_file(page)).unwrap();
    let current = format!("{}{MARK}{generated}", text.split_once(MARK).unwrap().0);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(project_file(page), &current).unwrap();
    } else {
        assert!(text == current, "{page} is out of date; run UPDATE_DOCS=1 ci/test docs");
    }
}

fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn needs(case: &Case) -> String {
    let needs = &case.needs;
    let counts = [
        (needs.ranks, "ranks"),
        (needs.nodes, "nodes"),
        (needs.hosts, "hosts"),
        (needs.contexts, "contexts"),
    ];
    let counts = counts
        .into_iter()
        .filter(|(count, _)| *count > 1)
        .map(|(count, noun)| format!("{count} {noun}"));
    let layouts = [
        (needs.layout == Layout::Packed, "2 ranks on a node"),
        (needs.layout == Layout::Grid, "2 nodes of 2"),
        (needs.opt_in, "opt-in"),
    ];
    let layouts =
        layouts.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.to_owned());
    joined(counts.chain(layouts).chain(needs.features.iter().map(ToString::to_string)))
}

#[test]
fn cases() {
    let (cases, mut page) = (gin_cases::all(), String::new());
    let group_of = |case: &Case| case.id.split("::").next().unwrap();
    for group in cases.chunk_by(|a, b| group_of(a) == group_of(b)) {
        writeln!(page, "\n## {}\n\n| case | what it checks | rules | needs | catches |\n| --- | --- | --- | --- | --- |", group_of(&group[0])).unwrap();
        for case in group {
            assert!(!case.rules.is_empty(), "{} names no rule", case.id);
            assert_eq!(cases.iter().filter(|other| other.id == case.id).count(), 1, "{}", case.id);
            let alias = case.alias.map_or(String::new(), |alias| format!(" ({alias})"));
            let summary = case.summary.replace('|', "\\|");
            writeln!(
                page,
                "| `{}`{alias} | {summary} | {} | {} | {} |",
                case.id,
                joined(&case.rules),
                needs(case),
                joined(&case.catches)
            )
            .unwrap();
        }
    }
    assert_current("docs/cases.md", &page);
}

#[test]
fn faults() {
    let mut page = "\n| fault | planted in | defect |\n| --- | --- | --- |\n".to_owned();
    for fault in <Fault as VariantArray>::VARIANTS {
        writeln!(page, "| `{fault}` | {} | {} |", fault.site(), fault.get_documentation().unwrap())
            .unwrap();
    }
    assert_current("docs/faults.md", &page);
}

#[test]
fn coverage_names_only_cases_that_exist() {
    let (page, cases) =
        (fs::read_to_string(project_file("docs/coverage.md")).unwrap(), gin_cases::all());
    let groups: Vec<_> =
        cases.iter().map(|case| case.id.split_inclusive("::").next().unwrap()).collect();
    let named: Vec<_> =
        page.split('`').filter(|code| groups.iter().any(|group| code.starts_with(group))).collect();
    assert!(named.len() > 50);
    for id in named {
        assert!(cases.iter().any(|case| case.id == id), "{id}");
    }
}

fn recorded() -> BTreeMap<String, Report> {
    recorded_reports().map(|(name, text)| (name, serde_json::from_str(&text).unwrap())).collect()
}

fn built_in() -> Vec<Defect> {
    let mut known = KnownDefects::default();
    let cases = &gin_cases::all();
    let vocabulary = Vocabulary { cases, targets: vec!["nccl"], nics: NicKind::VARIANTS };
    known.parse("the built-in list", gin_nccl::NCCL.known_defects(), &vocabulary).unwrap();
    known.0
}

fn results_of<'a>(defect: &'a Defect, report: &'a Report) -> impl Iterator<Item = &'a CaseResult> {
    report
        .cases
        .iter()
        .filter(|result| defect.cases.get_ref().iter().any(|id| *id.get_ref() == result.id))
}

/// The first case of `report` that shows `defect`.
fn evidence<'a>(defect: &'a Defect, report: &'a Report) -> Option<&'a CaseResult> {
    results_of(defect, report)
        .find(|result| defect.applies(&report.run, &result.id) && defect.explains(result))
}

#[test]
fn the_built_in_list_explains_every_recorded_failure_and_predicts_no_other() {
    let known = KnownDefects(built_in());
    for (name, report) in recorded().into_iter().filter(|(_, report)| report.run.fault.is_none()) {
        for mut result in report.cases {
            known.judge(&report.run, &mut result);
            assert!(
                result.status != Status::Fail || result.known.is_some(),
                "{name}: {}",
                result.id
            );
            assert_eq!(result.unexpected_pass, None, "{name}: {}", result.id);
        }
    }
}

#[test]
fn defects() {
    let (defects, recorded) = (built_in(), recorded());
    let reports = RELEASES.map(|release| &recorded[&format!("nccl-{release}-np2.json")]);
    let under_chaos = &recorded["nccl-2.32.7-np2-chaos.json"];
    let mut page = format!(
        "\n| defect | {} |\n| --- |{}\n",
        RELEASES.join(" | "),
        " --- |".repeat(RELEASES.len())
    );
    for (number, defect) in (1..).zip(&defects) {
        let needs_chaos = reports.iter().all(|report| evidence(defect, report).is_none());
        let had_chaos =
            |report: &Report| report.run.target_version == under_chaos.run.target_version;
        let cell = |report| match evidence(defect, report) {
            Some(_) => "**yes**",
            None if results_of(defect, report).all(|result| result.status == Status::Skip) => "n/a",
            None if needs_chaos && had_chaos(report) => "**under chaos**",
            None if needs_chaos => "not tried",
            None => "no",
        };
        writeln!(
            page,
            "| {number}. {} | {} |",
            defect.reason.get_ref(),
            reports.map(cell).join(" | ")
        )
        .unwrap();
    }
    for (number, defect) in (1..).zip(&defects) {
        let (reason, details) = (defect.reason.get_ref(), defect.details.as_ref().unwrap());
        let ids = joined(defect.cases.get_ref().iter().map(|id| format!("`{id}`")));
        let releases = RELEASES.into_iter().filter(|release| defect.covers_version(release));
        writeln!(
            page,
            "\n## {number}. {reason}\n\n{details}\nListed for {}. Cases: {ids}.",
            joined(releases)
        )
        .unwrap();
        let mut newest_first = reports.into_iter().rev().chain([under_chaos]);
        let shown = newest_first.find_map(|report| Some((report, evidence(defect, report)?)));
        let (report, result) = shown.unwrap_or_else(|| panic!("no report shows that {reason}"));
        let chaos = if report.run.chaos { " --chaos" } else { "" };
        let release = &report.run.target_version;
        writeln!(page, "\nOn {release}:\n\n```").unwrap();
        writeln!(
            page,
            "$ mpirun -np 2 gin-tests --nic soft --lib nccl-{release}{chaos} --strict --exact {}",
            result.id
        )
        .unwrap();
        for finding in result
            .findings
            .iter()
            .filter(|finding| {
                finding.rank == result.findings[0].rank && !finding.message.contains('\n')
            })
            .take(2)
        {
            let params = if finding.params.is_empty() {
                String::new()
            } else {
                format!("[{}] ", finding.params)
            };
            writeln!(page, "{params}rank {}: {}", finding.rank, finding.message).unwrap();
        }
        page += "```\n";
    }
    assert_current("docs/defects.md", &page);
}
