//! How `gin-tests exec` ends, and what it leaves.

use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::job::{EXECUTABLE, Job, wait_until};

/// It leaves a child in a session of its own, and a grandchild.
const FAMILY: &str = "setsid sleep 100 & (sleep 100 & echo >ready; wait) & wait";

fn start(job: &Job, launcher: &[&str], flags: &str) -> Child {
    let mut command = job.command("env");
    command.args(launcher).args([EXECUTABLE, "exec", "--nic", "soft-ib"]);
    command.args(flags.split_whitespace()).arg("./user").stdin(Stdio::null());
    let exec = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the program to start", 60, || job.path("ready").exists());
    exec
}

fn signal(exec: &Child, signal: Signal) {
    kill_process(Pid::from_child(exec), signal).unwrap();
}

fn has_closed_trace(job: &Job) -> bool {
    serde_json::from_str::<Vec<Value>>(&job.read("t.json")).is_ok_and(|records| records.len() > 1)
}

#[test]
fn a_signal_ends_all_that_the_program_started_and_closes_the_trace() {
    let traced = "--timeout 100 --trace t.json";
    // A shell's background jobs ignore SIGINT, so those have to be killed.
    let trials =
        [(Signal::TERM, traced), (Signal::INT, traced), (Signal::HUP, traced), (Signal::TERM, "")];
    for (ending, flags) in trials {
        let job = Job::new(1, "").script("user", FAMILY);
        let mut exec = start(&job, &["--default-signal"], flags);
        signal(&exec, ending);
        assert_eq!(exec.wait().unwrap().code(), Some(128 + ending.as_raw()));
        assert_eq!(job.processes(), [0; 0], "{ending:?}");
        assert_eq!(has_closed_trace(&job), flags == traced, "{ending:?}");
    }
}

#[test]
fn a_timeout_closes_the_trace() {
    let job = Job::new(2, "exec --nic soft-ib --timeout 0.2 --trace t.json sleep 100").exits(124);
    assert!(has_closed_trace(&job));
}

#[test]
fn the_program_gets_the_signals_that_are_meant_for_it() {
    let script = "trap 'echo >>got' USR1; trap 'sleep 0.1; echo >cleaned; exit' TERM
        echo >ready; while :; do sleep 0.02; done";
    let job = Job::new(1, "").script("user", script);
    let mut exec = start(&job, &["nohup"], "");
    signal(&exec, Signal::HUP);
    signal(&exec, Signal::USR1);
    wait_until("SIGUSR1 to arrive", 60, || job.path("got").exists());
    signal(&exec, Signal::TERM);
    assert_eq!(exec.wait().unwrap().code(), Some(143));
    assert!(job.path("cleaned").exists());
}

#[test]
fn a_program_that_dies_of_a_signal_is_said_to() {
    let job = Job::new(1, "exec --nic soft-ib ./user").script("user", "kill -KILL $$").exits(137);
    assert_eq!(job.read("stderr"), "rank 0: the program was ended by SIGKILL\n");
}

#[test]
fn what_outlives_the_program_is_ended_but_nothing_of_the_callers() {
    let job = Job::new(1, "").script("user", "setsid sleep 100 & echo $! >orphan");
    let caller = r#"mkfifo pipe; (cat pipe; echo finished) &
        exec "$0" exec --nic soft-ib ./user >pipe"#;
    let (status, stdout, stderr) = job.alone(caller);
    assert_eq!((status, &*stdout), (0, "finished\n"));
    assert!(stderr.contains("has ended 1 of the program's processes"), "{stderr}");
    assert!(!std::fs::exists(format!("/proc/{}", job.read("orphan").trim())).unwrap());
}
