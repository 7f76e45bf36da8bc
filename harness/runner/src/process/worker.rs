//! A worker process as its spawner holds it: its socket, its output and its black box.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};

use anyhow::Result;
use gin_worker::{BlackBox, WORKER_ARGUMENT};
use rustix::fs::{MemfdFlags, OFlags, fcntl_setfl, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::process::child::spawn_connected;
use crate::process::orders::{Notice, WorkerCommandLine, WorkerState};
use crate::process::secrets;

/// How much of the end of a worker's output is kept for each case.
const OUTPUT_BYTES: u64 = 8 << 10;

pub(crate) struct Worker {
    process: Child,
    pub socket: UnixStream,
    output: File,
    black_box: BlackBox,
    /// How many events have been passed on, if they are wanted.
    traced: Option<u64>,
    inspection: Option<WorkerState>,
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
        })
    }

    /// What it has printed and traced since the last call.
    pub fn take_records(&mut self) -> Result<Vec<Notice>> {
        let length = self.output.metadata()?.len();
        let mut tail = vec![0; length.min(OUTPUT_BYTES) as usize];
        self.output.read_exact_at(&mut tail, length.saturating_sub(OUTPUT_BYTES))?;
        self.output.set_len(0)?;
        let mut notices = vec![Notice::Printed(secrets::hide(&String::from_utf8_lossy(&tail)))];
        if let Some(traced) = &mut self.traced {
            let (events, lost) = self.black_box.recorder().since(traced);
            notices.push(Notice::Traced(events, lost));
        }
        Ok(notices)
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
        let status =
            fs::read_to_string(format!("/proc/{}/stat", self.process.id())).unwrap_or_default();
        let state = status.rsplit(") ").next().unwrap_or_default();
        WorkerState {
            death: None,
            was_stopped: state.starts_with(['T', 't']),
            snapshot: self.black_box.snapshot(),
        }
    }

    /// Kills it and any compiler that it started. `gone` says that it had already hung up.
    pub fn end(mut self, gone: bool) -> Result<Vec<Notice>> {
        let ending = self.inspection.take().unwrap_or_else(|| self.inspect());
        // It fails only if the group has already gone.
        let _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
        let status = self.process.wait()?;
        let death = (gone || status.signal() != Some(libc::SIGKILL)).then(|| describe(status));
        let mut notices = self.take_records()?;
        notices.push(Notice::Ended(WorkerState { death, ..ending }));
        Ok(notices)
    }
}

fn describe(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => {
            let name = signal_hook::low_level::signal_name(signal).unwrap_or("a signal");
            format!("died by {name} ({signal})")
        }
        None => format!("exited with status {}", status.code().unwrap_or(-1)),
    }
}
