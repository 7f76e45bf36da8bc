//! Staying beside the program, to trace it or to end it when it hangs.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};
use gin_report::formats::timeline::Timeline;
use gin_report::words::count;
use gin_softnic::Failure;
use gin_trace::{Recorder, TraceEvent};
use rustix::process::{self, Pid, Signal, WaitOptions};

const PERIOD: Duration = Duration::from_millis(20);
/// The launcher ends all ranks when one exits. This lets the others say their part first.
const GRACE: Duration = Duration::from_secs(1);
/// As that of `timeout`, the command.
const TIMED_OUT: u8 = 124;
const SHOWN_REQUESTS: usize = 16;

pub(crate) struct Watch<'a> {
    pub rank: usize,
    pub recorder: &'a Recorder,
    pub timeline: Option<Timeline>,
    pub timeout: Option<Duration>,
}

impl Watch<'_> {
    pub fn run(mut self, mut command: Command) -> Result<ExitCode> {
        // SAFETY: it is one system call, which may follow a fork.
        unsafe {
            command.pre_exec(|| Ok(process::set_parent_process_death_signal(Some(Signal::TERM))?))
        };
        if self.timeout.is_some() {
            process::set_child_subreaper(Some(process::getpid()))?;
        }
        let name = command.get_program().display().to_string();
        let mut program = command.spawn().with_context(|| format!("cannot start {name}"))?;
        let (start, mut traced) = (Instant::now(), 0);
        loop {
            thread::sleep(PERIOD);
            let status = program.try_wait()?;
            if let Some(timeline) = &mut self.timeline {
                let (events, lost) = self.recorder.since(&mut traced);
                timeline.events(self.rank, &events, lost)?;
            }
            if let Some(status) = status {
                let code = status.code().unwrap_or(128 + status.signal().unwrap_or(0));
                return Ok(ExitCode::from(code as u8));
            }
            if let Some(limit) = self.timeout.filter(|&limit| start.elapsed() >= limit) {
                let (rank, seconds, state) = (self.rank, limit.as_secs_f64(), self.nic_state());
                // In one write, or the ranks' lines would mix.
                let message = format!("rank {rank}: timed out after {seconds} s; {state}\n");
                eprint!("{message}");
                thread::sleep(GRACE);
                end_descendants()?;
                return Ok(ExitCode::from(TIMED_OUT));
            }
        }
    }

    fn nic_state(&self) -> String {
        if self.recorder.recorded() == 0 {
            return "the soft NIC was given no request, and none reached it".into();
        }
        let describe = |TraceEvent { what, seq, peer, bytes, .. }: TraceEvent| {
            format!("{what} #{seq} of {}, peer {peer}", count(bytes as usize, "byte"))
        };
        let (open, oldest) = self.recorder.unfinished(SHOWN_REQUESTS);
        let mut text = format!("the soft NIC had {}", count(open as usize, "unfinished request"));
        for request in oldest {
            text += &match request.queue_pair {
                0 => format!("\n  {}", describe(request)),
                pair => format!("\n  {}, the oldest of queue pair {pair:#x}", describe(request)),
            };
        }
        for (request, status) in self.recorder.failures() {
            let status = Failure::from_repr(status).map_or("an error".into(), |it| it.to_string());
            let (pair, request) = (request.queue_pair, describe(request));
            text += &format!("\n  queue pair {pair:#x} has failed with {status}, at {request}");
        }
        text
    }
}

/// This process is a subreaper, so what a child leaves behind becomes a child in its turn.
fn end_descendants() -> Result<()> {
    let as_parent = format!("\nPPid:\t{}\n", std::process::id());
    loop {
        let children = fs::read_dir("/proc")?.flatten().filter_map(|entry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            let status = fs::read(entry.path().join("status")).ok()?;
            String::from_utf8_lossy(&status).contains(&as_parent).then_some(pid)
        });
        let ended: Vec<_> =
            children.filter(|&pid| process::kill_process(pid, Signal::KILL).is_ok()).collect();
        if ended.is_empty() {
            return Ok(());
        }
        for pid in ended {
            process::waitpid(Some(pid), WaitOptions::empty())?;
        }
    }
}
