//! A worker process as its spawner holds it: its socket, its output and its black box.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};

use anyhow::Result;
use gin_report::secrets::Secrets;
use gin_worker::{BlackBox, WORKER_ARGUMENT};
use rustix::fs::{MemfdFlags, OFlags, fcntl_setfl, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::process::child::spawn_connected;
use crate::process::orders::{Notice, WorkerCommandLine, WorkerState};
use crate::process::pulse::PulseTaker;

/// How much of the end of a worker's output is kept for each case.
const OUTPUT_BYTES: usize = 8 << 10;

pub(crate) struct Worker {
    process: Child,
    pub socket: UnixStream,
    output: File,
    black_box: BlackBox,
    /// How many events have been passed on, if they are wanted.
    traced: Option<u64>,
    inspection: Option<WorkerState>,
    pulse_taker: PulseTaker,
}

impl Worker {
    pub fn start(command_line: WorkerCommandLine, trace: bool) -> Result<Self> {
        let WorkerCommandLine { executable, target, environment } = command_line;
        let output = File::from(memfd_create("gin-tests-output", MemfdFlags::CLOEXEC)?);
        fcntl_setfl(&output, OFlags::APPEND)?;
        let black_box = BlackBox::new()?;
        let mut command = Command::new(executable);
        command.args([WORKER_ARGUMENT, &black_box.path(), &target]).envs(environment);
        command.stdout(output.try_clone()?).stderr(output.try_clone()?);
        let (process, socket) = spawn_connected(command)?;
        Ok(Self {
            process,
            socket,
            output,
            black_box,
            traced: trace.then_some(0),
            inspection: None,
            pulse_taker: PulseTaker::default(),
        })
    }

    /// What it has printed and traced since the last call.
    pub fn take_records(&mut self) -> Result<Vec<Notice>> {
        let mut notices = vec![Notice::Printed(self.take_output()?)];
        if let Some(traced) = &mut self.traced {
            let (events, lost) = self.black_box.recorder().since(traced);
            notices.push(Notice::Traced { events, lost });
        }
        Ok(notices)
    }

    /// The end of its output. A secret that lies across the cut could no longer be recognised, so
    /// more is read, and the cut is made after they are hidden.
    fn take_output(&self) -> Result<String> {
        let (secrets, length) = (Secrets::of_environment(), self.output.metadata()?.len());
        let margin = OUTPUT_BYTES + secrets.longest();
        let start = length.saturating_sub((OUTPUT_BYTES + margin) as u64);
        let mut tail = vec![0; (length - start) as usize];
        self.output.read_exact_at(&mut tail, start)?;
        self.output.set_len(0)?;
        let text = secrets.hide(&String::from_utf8_lossy(&tail));
        // Hiding shortens the text, which must not bring what the first cut has split into view.
        let least_cut = if start > 0 { secrets.longest() } else { 0 };
        let cut = text.len().saturating_sub(OUTPUT_BYTES).max(least_cut);
        Ok(text[text.ceil_char_boundary(cut)..].to_owned())
    }

    pub fn pulse(&mut self, round: u64) -> Notice {
        let process = self.process.id() as i32;
        Notice::Pulse(self.pulse_taker.take(round, process, self.black_box.vitals()))
    }

    /// Notes what it is doing, and stops it so that it cannot react to the death of a peer.
    pub fn freeze(&mut self) -> Result<Vec<Notice>> {
        let state = self.inspection.take().unwrap_or_else(|| self.inspect());
        self.inspection = Some(state.clone());
        let _ = kill_process_group(Pid::from_child(&self.process), Signal::STOP);
        let mut notices = self.take_records()?;
        notices.push(Notice::Inspected(state));
        Ok(notices)
    }

    fn inspect(&self) -> WorkerState {
        let stat = procfs::process::Process::new(self.process.id() as i32).and_then(|it| it.stat());
        WorkerState {
            death: None,
            signal: None,
            was_stopped: stat.is_ok_and(|stat| matches!(stat.state, 'T' | 't')),
            snapshot: self.black_box.snapshot(),
        }
    }

    /// Kills it and any compiler that it started. `gone` says that it had already hung up.
    pub fn end(mut self, gone: bool) -> Result<Vec<Notice>> {
        let ending = self.inspection.take().unwrap_or_else(|| self.inspect());
        // It fails only if the group has already gone.
        let _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
        let status = self.process.wait()?;
        let own_end = (gone || status.signal() != Some(libc::SIGKILL)).then_some(status);
        let (death, signal) = (own_end.map(describe), own_end.and_then(|it| it.signal()).map(name));
        let mut notices = self.take_records()?;
        notices.push(Notice::Ended(WorkerState { death, signal, ..ending }));
        Ok(notices)
    }
}

fn name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).unwrap_or("a signal").into()
}

fn describe(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => format!("died by {} ({signal})", name(signal)),
        None => format!("exited with status {}", status.code().unwrap_or(-1)),
    }
}
