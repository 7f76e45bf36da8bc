//! `gin-tests compare`.

use crate::job::{EXECUTABLE, Job};

fn compare(job: &Job, args: &str) -> (i32, String) {
    let output = job.command(EXECUTABLE).arg("compare").args(args.split(' ')).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

/// `good` passes three cases; in `bad` one fails, and in `gated` two skip.
fn runs() -> Job {
    let cases = "--exact put::offsets signal::no_payload barrier::lsa";
    let mut all = Job::new(1, "");
    for (name, job, exit) in [
        ("good", Job::new(2, cases), 0),
        ("bad", Job::new(2, &format!("{cases} --fault drop-tail")), 1),
        ("gated", Job::new(2, cases).env("NCCL_GIN_ENABLE", "0"), 0),
    ] {
        let job = job.exits(exit);
        for kind in ["json", "jsonl"] {
            all = all.file(&format!("{name}.{kind}"), job.read(&format!("results/latest.{kind}")));
        }
    }
    all
}

#[test]
fn failures_fixes_and_skips_from_reports_and_streams() {
    let job = runs();
    let stream = job.read("bad.jsonl");
    let job = job.file(
        "cut.jsonl",
        &stream[..stream.find("\"id\":\"signal::no_payload\",\"status\"").unwrap()],
    );
    let other = job.read("good.json").replace("\"reference\"", "\"nccl\"");
    let job = job.file("started.jsonl", stream.lines().next().unwrap()).file("other.json", other);
    for (args, exit, parts) in [
        ("good.json good.jsonl", 0, &["No new failures"][..]),
        ("good.json bad.json", 1, &["New failures (1):\n  put::offsets: rank 0: "]),
        ("bad.jsonl good.json", 0, &["Fixes (1):\n  put::offsets\n"]),
        ("gated.json good.json", 3, &["GIN was off in gated.json"]),
        ("cut.jsonl good.json", 3, &["cut.jsonl was cut short"]),
        ("good.json gated.json", 3, &["New skips (2):", "NCCL_GIN_ENABLE=0 turns GIN off"]),
        ("good.json gated.json --strict", 1, &[]),
        (
            "good.json bad.json good.json --markdown",
            1,
            &["### New failures (1)\n\n- put::offsets", "### Fixes", r"dst\["],
        ),
        (
            "good.json cut.jsonl",
            1,
            &[
                "warning: cut.jsonl was cut short",
                "New failures (1)",
                "No longer in the report (2)",
            ],
        ),
        ("good.json started.jsonl", 3, &["started.jsonl was cut short"]),
        ("good.json started.jsonl --strict", 3, &[]),
        ("started.jsonl good.json", 3, &["no case has a verdict in both"]),
        (
            "good.json other.json",
            3,
            &["error: the comparison cannot pass: the targets differ: reference, then nccl"],
        ),
    ] {
        let (status, text) = compare(&job, args);
        assert!(
            status == exit && parts.iter().all(|part| text.contains(part)),
            "{args}: {status}, {text}"
        );
    }
}

#[test]
fn a_case_that_fails_in_another_way_is_a_new_failure() {
    let hang = "[[defect]]\ncases = ['put::offsets']\nreason = 'this fabric loses signals'\ncause = 'timeout'";
    let mut all = Job::new(1, "");
    for (name, flags, exit) in [
        ("known-hang", "--fault drop-signal --timeout 1", 0),
        ("crash", "--fault crash", 1),
        ("bytes", "--fault flip-bit", 1),
        ("cell", "--fault double-signal", 1),
    ] {
        let job = Job::new(2, &format!("--exact put::offsets --expect k.toml {flags}"));
        all = all.file(name, job.file("k.toml", hang).exits(exit).read("results/latest.json"));
    }
    for (args, exit, part) in [
        ("known-hang crash", 1, "New failures (1):\n  put::offsets: rank 1: the worker died"),
        ("bytes crash", 1, "New failures (1)"),
        ("bytes cell", 1, "New failures (1)"),
        ("crash known-hang", 0, "Newly failing by a known defect (1)"),
        ("crash crash", 0, "No new failures"),
        ("known-hang known-hang --strict", 0, "No new failures"),
    ] {
        let (status, text) = compare(&all, args);
        assert!(status == exit && text.contains(part), "{args}: {status}, {text}");
    }
}

#[test]
fn what_is_not_a_report_gets_a_clear_message() {
    let minimal = r#"{"schema": 1, "run": {"target": "nccl", "backend": "proxy", "complete": true}, "summary": {"pass": 0, "fail": 0, "skip": 0, "known": 0}, "cases": [{"id": "put::offsets", "status": "pass"}]}"#;
    let job = Job::new(1, "").file("ok.json", format!("\u{feff}{minimal}\r\n"));
    assert_eq!(compare(&job, "ok.json ok.json").0, 0);
    std::fs::File::create(job.path("huge")).unwrap().set_len(1 << 40).unwrap();
    let job = job
        .file("empty", "")
        .file("text", "hello")
        .file("other", "[1]")
        .file("half", &minimal[..30]);
    let job =
        job.file("newer", r#"{"schema": 2}"#).file("fuzz", r#"{"schema": 1, "kind": "fuzz"}"#);
    for (file, reason) in [
        ("absent", "No such file"),
        ("empty", "it is empty"),
        ("text", "not JSON"),
        ("half", "not JSON"),
        ("other", "no `schema`"),
        ("newer", "schema 2"),
        ("fuzz", "gin-tests fuzz"),
        ("huge", "larger than"),
    ] {
        let (status, text) = compare(&job, &format!("ok.json {file}"));
        assert!(status == 2 && text.contains(file) && text.contains(reason), "{text}");
    }
}
