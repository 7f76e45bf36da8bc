//! Ending the `mpirun` of a job that has lost a host.
//!
//! After an abort it waits for its daemon on every host, until TCP gives up many minutes later.

use std::time::{Duration, Instant};

use procfs::process::{Process, Stat, all_processes};
use rustix::process::{Pid, Signal, getpid, kill_process};

/// How the names of launchers' processes begin.
const NAMES: [&str; 4] = ["mpirun", "mpiexec", "orterun", "prterun"];
/// An abort takes Open MPI two seconds when every host answers.
const ABORT_PATIENCE: Duration = Duration::from_secs(3);
const LAST_PATIENCE: Duration = Duration::from_secs(1);

/// `None` if the process has ended.
fn look_up(process: i32) -> Option<Stat> {
    Process::new(process).and_then(|it| it.stat()).ok().filter(|stat| stat.state != 'Z')
}

fn ancestors(process: i32) -> impl Iterator<Item = i32> {
    std::iter::successors(Some(process), |&it| Some(look_up(it)?.ppid)).skip(1)
}

/// The `mpirun` that started this process, if it is on this host.
pub(crate) fn find() -> Option<i32> {
    let is_launcher = |name: &str| NAMES.iter().any(|start| name.starts_with(start));
    ancestors(getpid().as_raw_pid()).find(|&it| look_up(it).is_some_and(|it| is_launcher(&it.comm)))
}

/// Gives `launcher` time to end. Then kills what it is waiting for, such as its `ssh` to the lost
/// host, and at last the launcher itself.
pub(crate) fn end(launcher: i32) {
    if ends_within(launcher, ABORT_PATIENCE) {
        return;
    }
    let all = all_processes().into_iter().flatten().flatten().map(|process| process.pid);
    let is_its = |&it: &i32| it != getpid().as_raw_pid() && ancestors(it).any(|it| it == launcher);
    all.filter(is_its).collect::<Vec<_>>().into_iter().for_each(kill);
    if !ends_within(launcher, LAST_PATIENCE) {
        kill(launcher);
    }
}

fn ends_within(process: i32, limit: Duration) -> bool {
    let start = Instant::now();
    while look_up(process).is_some() && start.elapsed() < limit {
        std::thread::sleep(Duration::from_millis(20));
    }
    look_up(process).is_none()
}

fn kill(process: i32) {
    // It fails only if the process has just ended.
    let _ = Pid::from_raw(process).map(|it| kill_process(it, Signal::KILL));
}
