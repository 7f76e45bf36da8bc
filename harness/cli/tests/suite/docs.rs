//! The generated pages are current. `UPDATE_DOCS=1 ci/test docs` rewrites them.

use std::fmt::Write;
use std::fs;

use gin_api::{Case, Fault};
use gin_report::case_names::needs;
use strum::{EnumMessage, VariantArray};

use crate::job::project_file;

const MARK: &str = "<!-- Generated from here on: UPDATE_DOCS=1 ci/test docs -->\n";

pub fn assert_current(page: &str, generated: &str) {
    let text = fs::read_to_string(project_file(page)).unwrap();
    assert_file_is(page, &format!("{}{MARK}{generated}", text.split_once(MARK).unwrap().0));
}

fn assert_file_is(file: &str, current: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(project_file(file), current).unwrap();
    } else {
        let text = fs::read_to_string(project_file(file)).unwrap();
        assert!(text == current, "{file} is out of date; run UPDATE_DOCS=1 ci/test docs");
    }
}

#[test]
fn report_schema() {
    let schema = schemars::schema_for!(gin_report::report::Report);
    let text = serde_json::to_string_pretty(&schema).unwrap() + "\n";
    assert_file_is("results/report.schema.json", &text);
}

pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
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
            let bold = |name| if case.alias == Some(name) { "**" } else { "" };
            let names = joined(case.rccl_names().map(|it| format!("{0}{it}{0}", bold(it))));
            let alias = if names.is_empty() { names } else { format!(" ({names})") };
            let summary = case.summary.replace('|', "\\|");
            writeln!(
                page,
                "| `{}`{alias} | {summary} | {} | {} | {} |",
                case.id,
                joined(&case.rules),
                joined(needs(case)),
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
        (fs::read_to_string(project_file("docs/contract.md")).unwrap(), gin_cases::all());
    let groups: Vec<_> =
        cases.iter().map(|case| case.id.split_inclusive("::").next().unwrap()).collect();
    let named: Vec<_> =
        page.split('`').filter(|code| groups.iter().any(|group| code.starts_with(group))).collect();
    assert!(named.len() > 50);
    for id in named {
        assert!(cases.iter().any(|case| case.id == id), "{id}");
    }
}

#[test]
fn each_case_has_a_description_of_its_own() {
    let mut seen = std::collections::HashMap::new();
    for case in gin_cases::all() {
        assert!(!case.summary.contains(" this "), "{}: {}", case.id, case.summary);
        assert_eq!(seen.insert(case.summary, case.id), None, "{}", case.id);
    }
}

#[test]
fn the_readmes_counts_are_current() {
    let readme = fs::read_to_string(project_file("README.md")).unwrap().replace('\n', " ");
    let entries = crate::docs_defects::firsts_and_repeats(crate::built_in_defects::built_in().0).0;
    let (limitations, defects): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|it| it.is_limitation());
    let seen = defects.iter().filter(|it| it.was_seen()).count();
    let of_nvshmem = crate::built_in_defects::list_of(gin_targets::nvshmem::NVSHMEM).0;
    let of_nvshmem = crate::docs_defects::firsts_and_repeats(of_nvshmem).0;
    for part in [
        format!("shown [{} defects]", of_nvshmem.iter().filter(|it| it.was_seen()).count()),
        format!("{} cases", gin_cases::all().len()),
        format!("[{} defects]", defects.len()),
        format!("[{} limitations]", limitations.len()),
        format!("{seen} seen in runs and {} read", defects.len() - seen),
    ] {
        assert!(readme.contains(&part), "{part}");
    }
}
