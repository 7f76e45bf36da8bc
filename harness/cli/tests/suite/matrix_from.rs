//! `gin-tests matrix --from`, on stored reports.

use serde_json::{Value, json};

use crate::job::{EXECUTABLE, Job};

/// A report in which `put::offsets` passes, and `put::value_u64` has `verdict`: "pass", "fail" or
/// "known". `differences` has the fields of its run that are not the usual ones.
fn report(differences: Value, verdict: &str) -> String {
    let mut run = json!({
        "target": "nccl", "target_version": "2.32.7", "device": "cuda", "nic": "soft",
        "backend": "proxy", "ranks": 2, "hosts": 1, "complete": true,
    });
    run.as_object_mut().unwrap().extend(differences.as_object().unwrap().clone());
    let (fails, is_known) = (verdict != "pass", verdict == "known");
    let mut case = json!({"id": "put::value_u64", "status": "pass"});
    if fails {
        (case["status"], case["cause"]) = ("fail".into(), "error".into());
        case["findings"] = json!([{"rank": 0, "cause": "error", "kind": "error", "message": "no"}]);
        case["known"] = json!(is_known.then_some("The value goes to a wild address"));
    }
    let (fail, known) = (u8::from(fails), u8::from(is_known));
    let summary = json!({"pass": 2 - fail, "fail": fail, "skip": 0, "known": known});
    let cases = json!([{"id": "put::offsets", "status": "pass"}, case]);
    json!({"schema": 1, "run": run, "summary": summary, "cases": cases}).to_string()
}

fn two_releases() -> Job {
    Job::new(1, "")
        .file("old.json", report(json!({"target_version": "2.28.9"}), "known"))
        .file("new.json", report(json!({}), "pass"))
}

/// The exit code, and all output with its spaces squeezed.
fn matrix(job: &Job, args: &str) -> (i32, String) {
    // With no PATH there is no launcher to fall back on.
    let output = job.command(EXECUTABLE).env("PATH", "").args(args.split(' ')).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[test]
fn known_defects_follow_the_release() {
    let args = "matrix --from old.json new.json";
    let job = two_releases();
    let (status, text) = matrix(&job, args);
    assert!(status == 0 && text.contains("It follows the release (nccl 2.28.9)."), "{text}");
    assert!(text.contains(" known ok ") && !text.contains("put::offsets"), "{text}");
    assert!(job.read("results/latest-matrix/grid.html").contains("follows the release"));
    assert_eq!(matrix(&job, &format!("{args} --strict")).0, 1);
}

#[test]
fn reports_of_unlike_jobs_are_told_apart() {
    let job = two_releases()
        .file("four.json", report(json!({"ranks": 4}), "pass"))
        .file("faulty.json", report(json!({"fault": "drop-signal"}), "fail"));
    let names = ["new.json", "four.json", "faulty.json"];
    let (status, text) = matrix(&job, &format!("matrix --from {}", names.join(" ")));
    assert!(status == 1 && names.iter().all(|name| text.contains(name)), "{text}");
    assert!(text.contains("It follows the job (") && text.contains("fault drop-signal)"), "{text}");
}

#[test]
fn a_failure_on_the_system_nic_alone_points_at_the_fabric() {
    let system = report(json!({"nic": "system"}), "fail");
    let soft_ib = report(json!({"nic": "soft-ib"}), "pass");
    let job = Job::new(1, "").file("out/a.json", &system).file("out/b.json", soft_ib);
    let (status, text) = matrix(&job, "matrix --from out/a.json out/b.json --output out");
    assert!(status == 1 && text.contains("It follows the NIC (system)."), "{text}");
    assert!(job.read("out/grid.md").contains("points at the fabric and not the library"));
    assert_eq!(job.read("out/a.json"), system);
}

#[test]
fn mistakes_are_named_and_write_nothing() {
    let job = two_releases().file("text", "hello");
    for (args, named) in [
        ("matrix --from new.json text", "cannot read text as a report"),
        ("matrix --from", "--from"),
        ("matrix put --from text", "FILTER"),
        ("--lib x matrix --from text", "--lib"),
        ("matrix --from text --nic soft", "--nic"),
    ] {
        let (status, text) = matrix(&job, args);
        assert!(status == 2 && text.contains(named), "{args}: {text}");
    }
    assert!(!job.path("results").exists());
}
