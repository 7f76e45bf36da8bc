//! `gin-tests matrix --from`, on the recorded runs.

use crate::job::{EXECUTABLE, Job, recorded_reports};

fn recorded() -> Job {
    recorded_reports().fold(Job::new(1, ""), |job, (name, text)| job.file(&name, text))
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
    let args = "matrix --from nccl-2.28.9-np2.json nccl-2.32.7-np2.json";
    let job = recorded();
    let (status, text) = matrix(&job, args);
    assert!(status == 0 && text.contains("It follows the release (nccl 2.28.9)."), "{text}");
    assert!(text.contains(" known ok ") && !text.contains("put::offsets"), "{text}");
    assert!(job.read("results/latest-matrix/grid.html").contains("follows the release"));
    assert_eq!(matrix(&job, &format!("{args} --strict")).0, 1);
}

#[test]
fn reports_of_unlike_jobs_are_told_apart() {
    let names: Vec<_> = recorded_reports().map(|(name, _)| name).collect();
    let (status, text) = matrix(&recorded(), &format!("matrix --from {}", names.join(" ")));
    assert!(status == 1 && names.iter().all(|name| text.contains(name)), "{text}");
    assert!(text.contains("It follows the job (") && text.contains("fault drop-signal)"), "{text}");
}

#[test]
fn a_failure_on_the_system_nic_alone_points_at_the_fabric() {
    let job = recorded();
    let on = |nic: &str, status: &str| {
        let mut report: serde_json::Value =
            serde_json::from_str(&job.read("reference-host-np2.json")).unwrap();
        (report["run"]["nic"], report["cases"][0]["status"]) = (nic.into(), status.into());
        report.to_string()
    };
    let (system, soft_ib) = (on("system", "fail"), on("soft-ib", "pass"));
    let job = job.file("out/a.json", &system).file("out/b.json", soft_ib);
    let (status, text) = matrix(&job, "matrix --from out/a.json out/b.json --output out");
    assert!(status == 1 && text.contains("It follows the NIC (system)."), "{text}");
    assert!(job.read("out/grid.md").contains("points at the fabric and not the library"));
    assert_eq!(job.read("out/a.json"), system);
}

#[test]
fn mistakes_are_named_and_write_nothing() {
    let job = recorded().file("text", "hello");
    for (args, named) in [
        ("matrix --from nccl-2.32.7-np2.json text", "cannot read text as a report"),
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
