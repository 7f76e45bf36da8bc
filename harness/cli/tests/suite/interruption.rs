//! However a run is ended, it leaves a valid report and nothing else.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};

use crate::job::{Job, ids_with, wait_until};

/// The living processes of `job`, known by its scratch directory in their environment.
fn processes(job: &Job) -> Vec<i32> {
    let mark = format!("GIN_TESTS_SYSROOT={}\0", job.folder.path().display());
    let ids = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let marked = |id: &i32| {
        fs::read(format!("/proc/{id}/environ"))
            .is_ok_and(|text| String::from_utf8_lossy(&text).contains(&mark))
    };
    ids.filter(marked).collect()
}

fn shared_files(process: i32) -> Vec<String> {
    let maps = fs::read_to_string(format!("/proc/{process}/maps")).unwrap_or_default();
    maps.split_whitespace()
        .filter(|word| word.starts_with("/dev/shm/"))
        .map(str::to_owned)
        .collect()
}

fn has_socket(folder: &Path) -> bool {
    fs::read_dir(folder).unwrap().flatten().any(|entry| {
        let kind = entry.file_type().unwrap();
        kind.is_socket() || kind.is_dir() && has_socket(&entry.path())
    })
}

/// Sends `signal` to a rank, or to the launcher, while the second case hangs.
fn interrupt(rank: Option<usize>, signal: Signal) -> Job {
    let job = Job::new(2, "--fault hang --timeout 100 setup::properties lifecycle::repeat");
    let mut launcher = job.spawn(r#"echo $$ > pid.$RANK; exec "$@""#);
    let is_stopped = |id: &i32| {
        fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| stat.contains(") T "))
    };
    wait_until("the hang", 60, || processes(&job).iter().any(is_stopped));
    let mapped: Vec<_> = processes(&job).into_iter().flat_map(shared_files).collect();
    let victim = rank.map_or(launcher.id() as i32, |rank| {
        job.read(&format!("pid.{rank}")).trim().parse().unwrap()
    });
    kill_process(Pid::from_raw(victim).unwrap(), signal).unwrap();

    wait_until("every process to end", 30, || processes(&job).is_empty());
    assert!(!launcher.wait().unwrap().success());
    assert!(mapped.iter().all(|file| !Path::new(file).exists()), "{mapped:?}");
    assert!(!has_socket(job.folder.path()));
    assert_eq!(fs::read_dir(job.path("results")).unwrap().count(), 2);
    let report = job.report();
    assert_eq!(report["run"]["complete"], false);
    assert_eq!(ids_with(&report, "pass"), ["setup::properties"]);
    assert_eq!(report["summary"]["fail"], 0);
    job
}

#[test]
fn ctrl_c() {
    interrupt(None, Signal::INT);
}

#[test]
fn sigterm_to_the_launcher() {
    interrupt(None, Signal::TERM);
}

#[test]
fn sigterm_to_a_rank() {
    assert_eq!(
        interrupt(Some(0), Signal::TERM).report()["run"]["cut_short"],
        "interrupted by SIGTERM"
    );
    interrupt(Some(1), Signal::TERM);
}

#[test]
fn the_first_rank_is_killed() {
    interrupt(Some(0), Signal::KILL);
}

#[test]
fn another_rank_is_killed() {
    interrupt(Some(1), Signal::KILL);
}
