//! The process that starts, watches and kills one rank's workers.
//!
//! It is started before MPI is, because some network libraries forbid a fork afterwards. It has a
//! process group of its own, so that it outlives a killed supervisor just long enough to clean up.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::BufReader;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Sender};
use std::thread;

use anyhow::{Context, Result};
use gin_worker::protocol::{self, Message};
use gin_worker::{BlackBox, WORKER_ARGUMENT};
use rustix::fs::{MemfdFlags, OFlags, fcntl_setfl, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde::de::DeserializeOwned;

use crate::orders::{Ending, Notice, Order};

/// The first argument that makes an executable a keeper.
pub const KEEPER_ARGUMENT: &str = "--internal-keeper";
/// How much of the end of a worker's output is kept for each case.
const OUTPUT_BYTES: u64 = 8 << 10;
/// A worker has about this many threads that spin.
const CPUS_WANTED: u32 = 4;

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

enum Event {
    Supervisor(Option<Order>),
    /// From the worker with this process id.
    Worker(u32, Option<Message>),
}

struct Worker {
    process: Child,
    socket: UnixStream,
    output: File,
    black_box: BlackBox,
    /// How many events have been passed on, if they are wanted.
    traced: Option<u64>,
    inspection: Option<Ending>,
}

impl Worker {
    fn start(
        executable: &Path,
        environment: BTreeMap<String, String>,
        trace: bool,
        events: Sender<Event>,
    ) -> Result<Self> {
        let output = File::from(memfd_create("gin-tests-output", MemfdFlags::CLOEXEC)?);
        fcntl_setfl(&output, OFlags::APPEND)?;
        let black_box = BlackBox::new()?;
        let mut command = Command::new(executable);
        command.args([WORKER_ARGUMENT, &black_box.path()]).envs(environment);
        command.stdout(output.try_clone()?).stderr(output.try_clone()?);
        let (process, socket) = spawn_connected(command)?;
        let id = process.id();
        forward(&socket, events, move |message| Event::Worker(id, message))?;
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
    fn take_records(&mut self) -> Result<Vec<Notice>> {
        let length = self.output.metadata()?.len();
        let mut tail = vec![0; length.min(OUTPUT_BYTES) as usize];
        self.output.read_exact_at(&mut tail, length.saturating_sub(OUTPUT_BYTES))?;
        self.output.set_len(0)?;
        let mut notices = vec![Notice::Printed(String::from_utf8_lossy(&tail).into_owned())];
        if let Some(traced) = &mut self.traced {
            let recorder = self.black_box.recorder();
            let start = std::mem::replace(traced, recorder.recorded());
            let events = recorder.between(start, *traced);
            let lost = *traced - start - events.len() as u64;
            notices.push(Notice::Traced(events, lost));
        }
        Ok(notices)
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
    fn end(mut self, gone: bool) -> Result<Vec<Notice>> {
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

/// Launchers bind a rank to one core, where a worker's spinning threads would starve each other.
fn widen_affinity() {
    if sched_getaffinity(None).is_ok_and(|cpus| cpus.count() < CPUS_WANTED) {
        let mut all = CpuSet::new();
        (0..CpuSet::MAX_CPU).for_each(|cpu| all.set(cpu));
        // The kernel narrows this to the job's cgroup; a refusal only costs speed.
        let _ = sched_setaffinity(None, &all);
    }
}

/// Obeys the supervisor on standard input until it hangs up.
pub fn serve() -> Result<()> {
    // SAFETY: it closes nothing here, and only keeps the launcher's descriptors from workers.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
    widen_affinity();
    let mut worker = None;
    let served = obey(&mut worker);
    worker.map(|worker| worker.end(false)).transpose()?;
    served
}

fn obey(worker: &mut Option<Worker>) -> Result<()> {
    let supervisor = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let (sender, events) = mpsc::channel();
    forward(&supervisor, sender.clone(), Event::Supervisor)?;
    loop {
        let mut notices = Vec::new();
        match (events.recv()?, worker.take()) {
            (Event::Supervisor(Some(Order::Start { executable, environment, trace })), None) => {
                match Worker::start(&executable, environment, trace, sender.clone()) {
                    Ok(started) => *worker = Some(started),
                    Err(error) => {
                        let death = Some(format!("did not start: {error:#}"));
                        notices.push(Notice::Ended(Ending { death, ..Ending::default() }));
                    }
                }
            }
            (Event::Supervisor(Some(Order::Stop)), Some(current)) => {
                notices.extend(current.end(false)?)
            }
            (Event::Worker(id, None), Some(current)) if id == current.process.id() => {
                notices.extend(current.end(true)?);
            }
            (event, current) => {
                *worker = current;
                match (event, &mut *worker) {
                    (Event::Supervisor(Some(Order::Inspect)), Some(current)) => {
                        current.inspection = Some(current.inspect());
                        // Frozen, it cannot react to the death of a peer that is killed before it.
                        let _ = kill_process_group(Pid::from_child(&current.process), Signal::STOP);
                        notices.push(Notice::Inspected);
                    }
                    (Event::Supervisor(None), _) => return Ok(()),
                    // A worker that cannot be told has died, which its reader reports.
                    (Event::Supervisor(Some(Order::Tell(command))), Some(current)) => {
                        drop(protocol::send(&current.socket, &command));
                    }
                    (Event::Worker(id, Some(message)), Some(current))
                        if id == current.process.id() =>
                    {
                        if matches!(message, Message::Done(_)) {
                            notices.extend(current.take_records()?);
                        }
                        notices.push(Notice::Said(message));
                    }
                    _ => {}
                }
            }
        }
        if notices.iter().any(|notice| protocol::send(&supervisor, notice).is_err()) {
            return Ok(());
        }
    }
}
