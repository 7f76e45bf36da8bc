//! The grid and its exit code, for outcomes that need hardware to come about.

use gin_api::{Fault, Finding, Kind};
use gin_report::events::Requirement;
use gin_report::events::{CaseResult, Run, RunEvent, Status};
use gin_report::exit::Exit;
use gin_report::report::Report;
use gin_tools::matrix::column::{Column, ColumnState, Configuration};
use gin_tools::matrix::formats::{html, markdown, terminal};
use gin_tools::matrix::grid::{Cell, Grid, Rules, State};

/// `name` is `RELEASE NIC BACKEND`.
fn column(name: &str, outcome: ColumnState) -> Column {
    let [release, nic, backend] = [0, 1, 2].map(|at| name.split(' ').nth(at).unwrap().into());
    Column { configuration: Configuration { release, nic, backend }, outcome }
}

fn case(id: &str, status: Status) -> CaseResult {
    CaseResult { id: id.into(), status, ..CaseResult::default() }
}

fn ran_as(name: &str, run: Run, cases: &[CaseResult]) -> Column {
    let mut report = Box::new(Report { run, ..Report::default() });
    for case in cases {
        report.apply(&RunEvent::CaseFinished { elapsed: 0.0, case: case.clone() });
    }
    column(name, ColumnState::Ran { report, file: "report.json".into() })
}

fn ran(name: &str, cases: &[CaseResult]) -> Column {
    ran_as(name, Run { complete: true, ..Run::default() }, cases)
}

fn with(name: &str, status: Status) -> Column {
    ran(name, &[case("put", status)])
}

fn refused(name: &str) -> Column {
    column(name, ColumnState::NotStarted("no such device".into()))
}

fn grid(columns: &[Column]) -> Grid {
    Grid::new(columns, &[], Rules::default())
}

#[test]
fn a_backend_that_the_hardware_lacks_is_shown_and_is_no_error() {
    let grid = grid(&[refused("a system gpi"), with("a system gdaki", Status::Pass)]);
    assert_eq!((grid.headings[0].state, grid.exit), (State::NotAvailable, Exit::Passed));
    assert!(terminal::render(&grid).contains("gpi: not available\n  no such device"));
}

#[test]
fn whatever_else_does_not_start_or_finish_is_an_error() {
    let good = || with("a system proxy", Status::Pass);
    for columns in [
        [good(), refused("a soft-ib gdaki")],
        [good(), refused("b system proxy")],
        [with("a soft proxy", Status::Pass), refused("a system proxy")],
        [good(), column("a soft proxy", ColumnState::NotRun)],
        [good(), ran_as("a soft proxy", Run::default(), &[case("put", Status::Pass)])],
    ] {
        let grid = grid(&columns);
        assert_eq!(grid.exit, Exit::SetUp, "{columns:?}");
        assert!(grid.conclusion().starts_with("Not passed: 1 configuration"));
    }
}

#[test]
fn a_failure_comes_before_a_set_up_error_and_both_are_named() {
    let grid = grid(&[with("a soft proxy", Status::Fail), refused("b soft proxy")]);
    assert_eq!(grid.exit, Exit::Failed);
    assert_eq!(grid.conclusion(), "Not passed: 1 case failed; 1 configuration could not start.");
}

#[test]
fn skips_matter_only_if_all_skip_or_the_case_is_required() {
    let columns = [with("a soft proxy", Status::Skip), with("b soft proxy", Status::Pass)];
    assert_eq!(grid(&columns).exit, Exit::Passed);
    assert_eq!(grid(&columns[..1]).exit, Exit::NothingRan);
    let run = Run { complete: true, required: vec![Requirement::by_id("put")], ..Run::default() };
    let required = ran_as("a soft proxy", run, &[case("put", Status::Skip)]);
    assert_eq!(grid(&[required, columns[1].clone()]).exit, Exit::NothingRan);
}

#[test]
fn a_crash_a_stop_or_a_report_that_tested_too_little_is_never_a_pass() {
    let healthy = [with("a system gdaki", Status::Pass)];
    let crashed = column("a system gpi", ColumnState::Crashed("died by SIGSEGV".into()));
    assert_eq!(grid(&[crashed, healthy[0].clone()]).exit, Exit::SetUp);
    let rules = Rules { stopped: Some("interrupted"), ..Rules::default() };
    assert!(Grid::new(&healthy, &[], rules).conclusion().starts_with("Not passed"));
    let run = Run { complete: true, error: Some("GIN was not tested".into()), ..Run::default() };
    let untested = ran_as("a soft proxy", run, &[case("heap", Status::Pass)]);
    assert_eq!(grid(&[untested, healthy[0].clone()]).exit, Exit::NothingRan);
}

#[test]
fn known_defects_and_unexpected_passes_are_shown_and_fail_only_under_strict() {
    let defect = Some("it is listed".to_owned());
    let known = CaseResult { known: defect.clone(), ..case("put", Status::Fail) };
    let unexpected = CaseResult { unexpected_pass: defect, ..case("put", Status::Pass) };
    for (result, cell) in [(known, Cell::Known), (unexpected, Cell::UnexpectedPass)] {
        let cases = [result, case("get", Status::Pass), case("big", Status::Skip)];
        let columns = [ran("a soft proxy", &cases)];
        let grid = grid(&columns);
        assert_eq!((grid.rows.len(), grid.rows[0].cells[0], grid.exit), (1, cell, Exit::Passed));
        assert_eq!(grid.folded, "1 other case passed wherever run, and 1 skipped everywhere.");
        let strict = Rules { strict: true, ..Rules::default() };
        assert_eq!(Grid::new(&columns, &[], strict).exit, Exit::Failed);
    }
}

#[test]
fn skips_and_configurations_that_did_not_start_are_no_evidence() {
    let failure = with("a system proxy", Status::Fail);
    let grid = grid(&[failure, with("a soft-ib proxy", Status::Skip), refused("a system gdaki")]);
    assert_eq!(grid.rows[0].cells, [Cell::Fail, Cell::Skip, Cell::Absent]);
    assert_eq!(
        grid.rows[0].remarks,
        ["It ran in one configuration only, so the data cannot tell what it follows."]
    );
}

#[test]
fn a_planted_fault_is_not_blamed_on_the_library() {
    let blames = |fault| {
        let run = Run { fault, complete: true, ..Run::default() };
        let failing = |name| ran_as(name, run.clone(), &[case("put", Status::Fail)]);
        let grid = grid(&["a system proxy", "a soft-ib proxy"].map(failing));
        terminal::render(&grid).contains("points at the library")
    };
    assert!(blames(None) && !blames(Some(Fault::Crash)));
}

#[test]
fn users_text_stays_text() {
    let odd = "<script>|*x*\u{1b}[2J\n#";
    let findings = vec![Finding::new(0, Kind::Error, odd)];
    let columns = [
        ran(&format!("{odd} {odd} {odd}"), &[CaseResult { findings, ..case(odd, Status::Fail) }]),
        column("a soft proxy", ColumnState::NotStarted(odd.into())),
    ];
    let grid = Grid::new(&columns, &[odd.into()], Rules::default());
    let [text, markdown, html] =
        [terminal::render, markdown::render, html::render].map(|render| render(&grid));
    for page in [&text, &markdown, &html] {
        assert!(page.contains("script") && !page.contains('\u{1b}'), "{page}");
    }
    assert!(!html.contains("<script"), "{html}");
    assert!(!markdown.contains("<script>") && !markdown.contains("*x*"), "{markdown}");
    assert_eq!(markdown.matches(r"\<script\>\|").count(), markdown.matches("script").count());
    assert_eq!(markdown.lines().filter(|line| line.starts_with('#')).count(), 3, "{markdown}");
}
