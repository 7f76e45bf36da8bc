//! A child process that talks over a socket, and a worker as such a child.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::BufReader;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::Sender;
use std::thread;

use anyhow::{Context, Result};
use gin_worker::{BlackBox, WORKER_ARGUMENT, protocol};
use rustix::fs::{MemfdFlags, OFlags, fcntl_setfl, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::de::DeserializeOwned;

use crate::orders::{Ending, Notice};
use crate::secrets;

/// How much of the end of a worker's output is kept for each case.
const OUTPUT_BYTES: u64 = 8 << 10;

/// Starts `command` in a process group of its own, with a socket to it as its standard input.
pub(crate) fn spawn_connected(mut command: Command) -> Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    let child = command.stdin(Stdio::from(OwnedFd::from(theirs))).process_group(0).spawn();
    Ok((child.with_context(|| format!("cannot start {}", command.get_program().display()))?, ours))
}

/// Passes each message from `socket` through `wrap` into `to`, and then `None`.
pub(crate) fn forward<T: DeserializeOwned, E: Send + 'static>(
    socket: &UnixStream,
    to: Sender<E>,
    wrap: impl Fn(Option<T>) -> E + Send + 'static,
) -> Result<()> {
    let mut reader = BufReader::new(socket.try_clone()?);
    thread::spawn(move || {
        while let Ok(Some(message)) = protocol::receive(&mut reader) {
            let _ = to.send(wrap(Some(message)));
        }
        let _ = to.send(wrap(None));
    });
    Ok(())
}

pub(crate) struct Worker {
    process: Child,
    pub socket: UnixStream,
    output: File,
    black_box: BlackBox,
    /// How many events have been passed on, if they are wanted.
    traced: Option<u64>,
    inspection: Option<Ending>,
}

impl Worker {
    pub fn start(
        executable: &Path,
        environment: BTreeMap<String, String>,
        trace: bool,
    ) -> Result<Self> {
        let output = File::from(memfd_create("gin-tests-output", MemfdFlags::CLOEXEC)?);
        fcntl_setfl(&output, OFlags::APPEND)?;
        let black_box = BlackBox::new()?;
        let mut command = Command::new(executable);
        command.args([WORKER_ARGUMENT, &black_box.path()]).envs(environment);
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
    pub fn freeze(&mut self) {
        self.inspection = Some(self.inspect());
        let _ = kill_process_group(Pid::from_child(&self.process), Signal::STOP);
    }

    fn inspect(&self) -> Ending {
        let status =
            fs::read_to_string(format!("/proc/{}/stat", self.process.id())).unwrap_or_default();
        let state = status.rsplit(") ").next().unwrap_or_default();
        Ending {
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
        notices.push(Notice::Ended(Ending { death, ..ending }));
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
