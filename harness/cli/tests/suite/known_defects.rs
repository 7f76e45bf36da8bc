//! `--expect`, `--strict` and `--require`.

use gin_report::known::{KnownDefects, Vocabulary};
use serde_json::{from_value, json};

use crate::job::{Job, case};

/// What format 2 asks for besides.
const DESCRIBED: &str = "severity = 'major'\nfindings = [{ kind = 'crash' }]";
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
}

/// Whether `file` excuses a crash of `put::offsets` on the reference.
fn excuses_crash(file: impl AsRef<[u8]>) -> anyhow::Result<bool> {
    let folder = Job::new(1, "").file("site.toml", file);
    let (cases, targets) = (gin_cases::all(), vec!["nccl", "reference"]);
    let vocabulary = Vocabulary { cases: &cases, targets, nics: &["system", "soft", "soft-ib"] };
    let mut known = KnownDefects::default();
    known.read(&folder.path("site.toml"), &vocabulary)?;
    let run = json!({ "target": "reference", "target_version": "0.1.0", "backend": "proxy", "nic": "soft", "ranks": 2 });
    let crash = json!({ "rank": 1, "cause": "crash", "kind": "crash", "message": "the worker died by SIGSEGV" });
    let mut case =
        from_value(json!({ "id": "put::offsets", "status": "fail", "findings": [crash] }))?;
    known.judge(&from_value(run)?, &mut case);
    Ok(case.known.is_some())
}

#[test]
fn each_condition_narrows_an_entry() {
    for (fitting, other) in [
        ("target = 'reference'", "target = 'nccl'"),
        ("backend = 'proxy'", "backend = 'gdaki'"),
        ("nic = 'soft'", "nic = 'system'"),
        ("nic = ['system', 'soft']", "nic = ['system', 'soft-ib']"),
        ("cause = 'crash'", "cause = 'timeout'"),
        ("from = '0.1'", "from = '99'"),
        ("to = '0.1'", "to = '0.0'"),
        ("min_ranks = 2", "min_ranks = 3"),
    ] {
        let excuses =
            |condition| excuses_crash(format!("{ENTRY}finding = 'SIGSEGV'\n{condition}")).unwrap();
        assert_eq!([fitting, other].map(excuses), [true, false], "{other}");
    }
    assert!(!excuses_crash(format!("{ENTRY}finding = 'SIGBUS'")).unwrap());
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
    assert!(excuses_crash(&windows).unwrap());
    assert!(excuses_crash(windows.replace("\r\n", "\r")).unwrap());
    let wide: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(excuses_crash(wide).unwrap());
    let error = excuses_crash(b"\n# r\xe9glages").unwrap_err();
    assert!(format!("{error:#}").contains("line 2 is not UTF-8"), "{error:#}");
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
        (format!("{ENTRY}nic = []"), ["line 4", "names no NIC"]),
        (format!("{ENTRY}nic = ['soft', 'ib']"), ["line 4", "\"ib\""]),
        (format!("{ENTRY}nic = 3"), ["line 4", "list of names"]),
        (format!("{ENTRY}link = 'roce'"), ["line 4", "format = 2"]),
        (format!("format = 2\n{ENTRY}max_mtu = 1500"), ["line 5", "1024, 2048 or 4096"]),
        (format!("format = 2\n{ENTRY}link = 'eth'\n{DESCRIBED}"), ["line 5", "ib, ib-grh, roce"]),
        (format!("format = 3\n{ENTRY}"), ["line 1", "format 3"]),
    ] {
        let error = excuses_crash(text).unwrap_err().to_string();
        assert!(
            error.contains("site.toml") && parts.iter().all(|it| error.contains(it)),
            "{error}"
        );
    }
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
