//! A spawner's part in finding a standstill: the evidence about one worker.
//! [`crate::pool::standstill`] has the whole.

use std::collections::{HashMap, HashSet};

use gin_worker::Vitals;
use procfs::ProcResult;
use procfs::process::Process;

use crate::process::orders::Pulse;

#[derive(Clone, Copy)]
struct Thread {
    is_asleep: bool,
    cpu_ticks: u64,
}

#[derive(Clone, Default)]
struct Reading {
    vitals: Vitals,
    /// By id. Empty if the vitals left no need to read them.
    threads: HashMap<i32, Thread>,
}

#[derive(Default)]
pub(crate) struct PulseTaker {
    round: u64,
    /// The last reading before the round.
    start: Reading,
    latest: Reading,
    /// The threads that have had their turn in this round.
    served: HashSet<i32>,
}

impl PulseTaker {
    /// What the worker with this process id has done in `round`.
    pub fn take(&mut self, round: u64, process: i32, vitals: Vitals) -> Pulse {
        if std::mem::replace(&mut self.round, round) != round {
            self.start = self.latest.clone();
            self.served.clear();
        }
        self.latest = Reading { vitals, threads: HashMap::new() };
        let (now, then) = (&self.latest.vitals, &self.start.vitals);
        if now.has_moved_since(then) {
            return Pulse::Moved;
        }
        if !now.has_idled_since(then) {
            return Pulse::Unsure;
        }
        let has_waited = now.has_waited_since(then);
        // Reading fails if a thread or the worker has just ended.
        let Ok(threads) = threads_of(process) else { return Pulse::Unsure };
        self.latest.threads = threads;
        if self.are_all_served() { Pulse::Idle { has_waited } } else { Pulse::Unsure }
    }

    /// A thread has had its turn if it has used the CPU, or is asleep and so wants none. One that is
    /// kept from the CPU, is stopped or waits for a disk has not.
    fn are_all_served(&mut self) -> bool {
        for (&id, &thread) in &self.latest.threads {
            let then = self.start.threads.entry(id).or_insert(thread);
            if thread.is_asleep || thread.cpu_ticks > then.cpu_ticks {
                self.served.insert(id);
            }
        }
        self.latest.threads.keys().all(|id| self.served.contains(id))
    }
}

fn threads_of(process: i32) -> ProcResult<HashMap<i32, Thread>> {
    let read = |task: ProcResult<procfs::process::Task>| {
        let stat = task?.stat()?;
        Ok((stat.pid, Thread { is_asleep: stat.state == 'S', cpu_ticks: stat.utime + stat.stime }))
    };
    Process::new(process)?.tasks()?.map(read).collect()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

    use super::*;

    #[test]
    fn a_process_that_sleeps_or_spins_has_its_turn_and_a_stopped_one_never() {
        for script in ["exec sleep 600", "while :; do :; done"] {
            let mut child = Command::new("sh").args(["-c", script]).spawn().unwrap();
            let (pid, mut taker) = (Pid::from_child(&child), PulseTaker::default());
            let mut take = |round| taker.take(round, pid.as_raw_pid(), Vitals::default());
            while take(1) == Pulse::Unsure {
                std::thread::yield_now();
            }
            kill_process(pid, Signal::STOP).unwrap();
            waitpid(Some(pid), WaitOptions::UNTRACED).unwrap();
            // It may have run in this round, before it stopped.
            take(2);
            let stopped = [take(3), take(3), take(4)];
            child.kill().and_then(|()| child.wait()).unwrap();
            assert_eq!(stopped, [Pulse::Unsure; 3], "{script}");
        }
    }
}
