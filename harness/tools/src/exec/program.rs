//! The program's process, and all that descend from it.
//!
//! Exec is a subreaper, so what a process leaves behind becomes exec's child, even in a session of
//! its own.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use rustix::process::{self, Pid, Signal, WaitOptions};

/// Dropping it kills whatever is left.
pub(crate) struct Program {
    /// The program's own processes, which exec has started, while they run.
    running: Vec<Pid>,
    /// That of the first of them to fail, or of the last to end.
    status: Option<ExitStatus>,
    /// Children that exec had before, such as the `tee` of a shell's `> >(tee log)`.
    strangers: Vec<Pid>,
}

impl Program {
    pub fn start(commands: Vec<Command>) -> Result<Self> {
        process::set_child_subreaper(Some(process::getpid()))?;
        let strangers = Processes::now().children_of(process::getpid()).collect();
        let mut program = Self { running: Vec::new(), status: None, strangers };
        for mut command in commands {
            let follow_parent =
                || Ok(process::set_parent_process_death_signal(Some(Signal::TERM))?);
            // SAFETY: it is one system call, which may follow a fork.
            unsafe { command.pre_exec(follow_parent) };
            let name = command.get_program().display().to_string();
            let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
            program.running.push(Pid::from_child(&child));
        }
        Ok(program)
    }

    /// Collects the children that have ended, and says how the program did, if it has.
    pub fn reap(&mut self) -> Option<ExitStatus> {
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
            self.strangers.retain(|&stranger| stranger != pid);
            if self.running.contains(&pid) {
                self.running.retain(|&own| own != pid);
                let status = ExitStatus::from_raw(status.as_raw());
                if !status.success() || self.running.is_empty() {
                    self.status.get_or_insert(status);
                }
            }
        }
        self.status
    }

    pub fn is_all_gone(&mut self) -> bool {
        self.reap().is_some() && self.children(&Processes::now()).is_empty()
    }

    /// Signals the program's own processes.
    pub fn signal(&self, signal: Signal) {
        // One that has changed its user cannot be signalled, here or below.
        self.running.iter().for_each(|&pid| _ = process::kill_process(pid, signal));
    }

    pub fn signal_all(&self, signal: Signal) {
        let processes = Processes::now();
        let mut left = self.children(&processes);
        while let Some(pid) = left.pop() {
            let _ = process::kill_process(pid, signal);
            left.extend(processes.children_of(pid));
        }
    }

    /// One generation at a time, so that none escapes by forking. Gives how many there were.
    pub fn kill_all(&mut self) -> usize {
        let mut count = 0;
        loop {
            let mut killed = self.children(&Processes::now());
            killed.retain(|&pid| process::kill_process(pid, Signal::KILL).is_ok());
            if killed.is_empty() {
                return count;
            }
            count += killed.len();
            // One that is not collected now is found again.
            killed
                .into_iter()
                .for_each(|pid| _ = process::waitpid(Some(pid), WaitOptions::empty()));
        }
    }

    fn children(&self, processes: &Processes) -> Vec<Pid> {
        let children = processes.children_of(process::getpid());
        children.filter(|pid| !self.strangers.contains(pid)).collect()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.kill_all();
    }
}

struct Process {
    pid: Pid,
    parent: Pid,
}

/// All of the host's.
struct Processes(Vec<Process>);

impl Processes {
    fn now() -> Self {
        let read = |process: procfs::process::Process| {
            let stat = process.stat().ok()?;
            Some(Process { pid: Pid::from_raw(stat.pid)?, parent: Pid::from_raw(stat.ppid)? })
        };
        // One that ends meanwhile is left out.
        let all = procfs::process::all_processes().into_iter().flatten().flatten();
        Self(all.filter_map(read).collect())
    }

    fn children_of(&self, parent: Pid) -> impl Iterator<Item = Pid> {
        self.0.iter().filter(move |process| process.parent == parent).map(|process| process.pid)
    }
}
