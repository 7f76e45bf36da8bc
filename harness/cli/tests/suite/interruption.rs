//! However a run is ended, it leaves a valid report and nothing else.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};

use crate::endings::{ALL_FORMATS, assert_all_say};
use crate::job::{Job, ids_with, wait_until};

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

/// A job whose second case hangs.
struct Hung {
    job: Job,
    launcher: Child,
    mapped: Vec<String>,
}

impl Hung {
    fn start(flags: &str) -> Self {
        let cases = "--fault hang setup::properties lifecycle::repeat lifecycle::no_leaks";
        let job =
            Job::new(2, &format!("{cases} {ALL_FORMATS} {flags}")).env("GITHUB_ACTIONS", "true");
        let launcher = job.spawn(r#"echo $$ > pid.$RANK; exec "$@""#);
        let is_stopped = |id: &i32| status(*id).contains(") T ");
        wait_until("the hang", 60, || job.processes().iter().any(is_stopped));
        let mapped = job.processes().into_iter().flat_map(shared_files).collect();
        Self { job, launcher, mapped }
    }

    fn supervisor(&self, rank: usize) -> i32 {
        self.job.read(&format!("pid.{rank}")).trim().parse().unwrap()
    }

    fn spawner(&self, rank: usize) -> i32 {
        let parent = self.supervisor(rank).to_string();
        let is_child = |id: &i32| status(*id).split(' ').nth(3) == Some(&parent);
        self.job.processes().into_iter().find(is_child).unwrap()
    }

    /// Sends `signal` to `victims`, and checks what the job leaves.
    fn end(mut self, victims: &[i32], signal: Signal) -> Job {
        for victim in victims {
            // One may have ended already.
            let _ = kill_process(Pid::from_raw(*victim).unwrap(), signal);
        }
        let job = self.job;
        wait_until("every process to end", 60, || job.processes().is_empty());
        assert!(!self.launcher.wait().unwrap().success());
        assert!(self.mapped.iter().all(|file| !Path::new(file).exists()), "{:?}", self.mapped);
        assert!(!has_socket(job.folder.path()));
        assert_eq!(fs::read_dir(job.path("results")).unwrap().count(), 2);
        let report = job.report();
        assert_eq!(report["run"]["complete"], false);
        assert_eq!(ids_with(&report, "pass"), ["setup::properties"]);
        assert_eq!(report["summary"]["fail"], 0);
        assert!(!job.read("stdout").contains("result: ok"));
        job
    }
}

fn status(process: i32) -> String {
    fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default()
}

/// Sends `signal` to a rank, or to the launcher.
fn interrupt(rank: Option<usize>, signal: Signal) -> Job {
    let hung = Hung::start("--timeout 100");
    let victim = rank.map_or(hung.launcher.id() as i32, |rank| hung.supervisor(rank));
    hung.end(&[victim], signal)
}

fn assert_diagnosed(job: &Job) {
    assert_all_say(job, 143, "interrupted by SIGTERM");
    let report = job.report();
    assert_eq!(report["run"]["interrupted"]["id"], "lifecycle::repeat");
    assert_eq!(report["summary"]["no_verdict"], 2);
    for file in ["stdout", "results/latest.json", "results/latest.jsonl", "j.xml", "p.html"] {
        assert!(job.read(file).contains("the worker stopped"), "{file}: {}", job.read(file));
    }
    assert!(job.read("stdout").contains("test result: FAILED. 1 passed; 0 failed; 0 ignored"));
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
fn sigterm_to_any_rank_leaves_the_diagnosis() {
    [0, 1].iter().for_each(|&rank| assert_diagnosed(&interrupt(Some(rank), Signal::TERM)));
}

#[test]
fn sigterm_to_every_process_as_slurm_sends_it_leaves_the_diagnosis() {
    let hung = Hung::start("--timeout 100");
    let mut all = hung.job.processes();
    all.retain(|&id| status(id).contains("(gin-tests)"));
    all.reverse();
    assert_diagnosed(&hung.end(&all, Signal::TERM));
}

#[test]
fn the_first_rank_is_killed() {
    interrupt(Some(0), Signal::KILL);
}

#[test]
fn another_rank_is_killed() {
    interrupt(Some(1), Signal::KILL);
}

#[test]
fn a_frozen_or_dead_process_is_named_and_ends_the_job() {
    type Find = fn(&Hung, usize) -> i32;
    let trials: [(Find, _, _, _); 3] = [
        (Hung::supervisor, 1, Signal::STOP, "the supervisor process of rank 1"),
        (Hung::spawner, 1, Signal::STOP, "the spawner process of rank 1"),
        (Hung::spawner, 0, Signal::KILL, "the spawner process of rank 0"),
    ];
    // Each of them mostly waits.
    std::thread::scope(|scope| {
        for (find, rank, signal, named) in trials {
            scope.spawn(move || {
                let hung = Hung::start("--timeout 4");
                let victim = find(&hung, rank);
                let job = hung.end(&[victim], signal);
                assert_all_say(&job, 2, named);
                assert_eq!(job.report()["run"]["suspects"][0]["ranks"], serde_json::json!([rank]));
            });
        }
        let hung = Hung::start("--timeout 4");
        let victim = hung.supervisor(0);
        let stderr = hung.end(&[victim], Signal::STOP).read("stderr");
        assert!(stderr.contains("error: the supervisor process of rank 0"), "{stderr}");
    });
}
