//! `--expect`, `--strict` and `--require`.

use crate::job::{Job, case};

const ENTRY: &str = r#"[[defect]]
cases = ["put::offsets"]
reason = "our driver crashes on this put"
"#;

fn crashing(flags: &str, file: impl AsRef<[u8]>) -> Job {
    Job::new(2, &format!("put::offsets --fault crash --expect site.toml {flags}"))
        .file("site.toml", file)
}

#[test]
fn a_known_failure_is_reported_but_fails_only_a_strict_run() {
    let conditions = "target = 'reference'\nbackend = 'proxy'\nnic = 'soft'\ncause = 'crash'\nfinding = 'SIGSEGV'\nfrom = '0'\nto = '99'";
    let report = crashing("", format!("{ENTRY}{conditions}")).exits(0).report();
    assert_eq!(case(&report, "put::offsets")["status"], "fail");
    assert_eq!(case(&report, "put::offsets")["known"], "our driver crashes on this put");
    assert_eq!([&report["summary"]["fail"], &report["summary"]["known"]], [1, 1]);
    crashing("--strict", format!("{ENTRY}cause = 'crash'")).exits(1);
    crashing("", format!("{ENTRY}cause = 'crash'\nnic = ['system', 'soft']")).exits(0);
    for (nic, part) in
        [("[]", "names no NIC"), ("['soft', 'ib']", "\"ib\""), ("3", "list of names")]
    {
        crashing("", format!("{ENTRY}nic = {nic}")).exits(2).complains(&["site.toml", part]);
    }
}

#[test]
fn each_condition_narrows_an_entry() {
    for condition in [
        "target = 'nccl'",
        "backend = 'gdaki'",
        "nic = 'system'",
        "nic = ['system', 'soft-ib']",
        "cause = 'timeout'",
        "finding = 'SIGBUS'",
        "from = '99'",
        "to = '0.0'",
        "min_ranks = 3",
    ] {
        let finding = if condition.starts_with("finding") { "" } else { "finding = 'SIGSEGV'" };
        assert_eq!(
            crashing("", format!("{ENTRY}{finding}\n{condition}")).exits(1).report()["summary"]["known"],
            0
        );
    }
}

#[test]
fn an_unexpected_pass_is_noticed() {
    let passing = |flags: &str, more: &str| {
        Job::new(2, &format!("put::offsets --expect site.toml {flags}"))
            .file("site.toml", format!("{ENTRY}{more}"))
    };
    let job = passing("", "").exits(0);
    assert!(job.read("stdout").contains("put::offsets passed, though a known defect"));
    assert!(case(&job.report(), "put::offsets")["unexpected_pass"].is_string());
    passing("--strict", "").exits(1);
    passing("--strict", "intermittent = true").exits(0);
}

#[test]
fn byte_order_marks_and_line_ends_make_no_difference() {
    let windows = format!("\u{feff}{}", format!("{ENTRY}cause = 'crash'\n").replace('\n', "\r\n"));
    crashing("", &windows).exits(0);
    crashing("", windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).exits(0);
}

#[test]
fn a_mistake_gets_its_line() {
    for (text, parts) in [
        (ENTRY.replace("offsets", "ofsets"), ["line 2", "nearest are put::offsets"]),
        (ENTRY.replace("our driver crashes on this put", "broken"), ["line 3", "must explain"]),
        (format!("{ENTRY}cuase = 'crash'"), ["line 4", "cuase"]),
        (format!("\u{feff}{ENTRY}\r\nbackend = 'prox'"), ["line 5", "proxy"]),
        (format!("{ENTRY}from = '2.30'\nto = '2.29.7'"), ["line 4", "after"]),
        (format!("{ENTRY}to = 'new'"), ["line 4", "not a version"]),
        (format!("format = 3\n{ENTRY}"), ["line 1", "format 3"]),
    ] {
        crashing("", text).exits(2).complains(&["site.toml"]).complains(&parts);
    }
    Job::new(2, "--expect absent.toml").exits(2).complains(&["absent.toml"]);
}

#[test]
fn a_required_case_may_not_skip() {
    Job::new(2, "put::offsets cross_node --require offsets").exits(0);
    Job::new(2, "put::offsets put::cross_node --require cross_node")
        .exits(3)
        .complains(&["put::cross_node is required", "2 hosts"]);
    Job::new(2, "put::offsets --require signal").exits(3).complains(&["leave out"]);
    Job::new(2, "put::offsets --require sgnal").exits(3).complains(&["sgnal", "signal::"]);
}
