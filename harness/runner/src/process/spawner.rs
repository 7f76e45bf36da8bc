//! The process that starts, watches and kills one rank's workers.
//!
//! It is started before MPI is, because some network libraries forbid a fork afterwards. It has a
//! process group of its own, so that it outlives a killed supervisor just long enough to clean up.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use gin_report::secrets;
use gin_worker::protocol::{self, Message};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::process::child::forward;
use crate::process::halt::ENDING_SIGNALS;
use crate::process::orders::{GroupId, Notice, Order, WorkerState};
use crate::process::stuck_launcher;
use crate::process::worker::Worker;

/// The first argument that makes an executable a spawner.
pub const SPAWNER_ARGUMENT: &str = "--internal-spawner";

/// `None` is the end of a stream.
enum Input {
    Supervisor(Option<(GroupId, Order)>),
    Worker(GroupId, Option<Message>),
    /// The last notices of a worker that has ended.
    Ended(GroupId, Result<Vec<Notice>>),
}

/// Obeys the supervisor on standard input until it hangs up.
pub fn serve() -> Result<()> {
    // SAFETY: it closes nothing here, and only keeps the launcher's descriptors from workers.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
    // Slurm signals every process of a job. This one and its workers, which inherit the setting,
    // must live until rank 0 has asked what they are doing. They still end with the supervisor.
    for signal in ENDING_SIGNALS {
        // SAFETY: ignoring a signal installs no handler.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    // The soft NIC has several sockets for each rank. A refusal shows when they run out.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let supervisor = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let (sender, inputs) = mpsc::channel();
    let writer = Arc::new(Mutex::new(supervisor.try_clone()?));
    let tell = move |group: GroupId, notice: &Notice| {
        writer.lock().is_ok_and(|socket| protocol::send(&*socket, &(group, notice)).is_ok())
    };
    let answer = tell.clone();
    // The reader answers the roll call, because starting a worker can take long.
    forward(&supervisor, sender.clone(), move |order| {
        if let Some((group, Order::CallRoll)) = order {
            answer(group, &Notice::Present);
        }
        Input::Supervisor(order)
    })?;
    let mut spawner =
        Spawner { workers: HashMap::new(), reapers: Vec::new(), inputs: sender, launcher: None };
    let mut serve = || loop {
        let (group, notices) = match inputs.recv()? {
            Input::Supervisor(None) => return Ok(()),
            Input::Supervisor(Some((group, order))) => (group, spawner.obey(group, order)?),
            Input::Worker(group, message) => (group, spawner.hear(group, message)?),
            Input::Ended(group, notices) => (group, notices?),
        };
        if !notices.iter().all(|notice| tell(group, notice)) {
            return anyhow::Ok(());
        }
    };
    let served = serve();
    let ended: Vec<_> = spawner.workers.into_values().map(|worker| worker.end(false)).collect();
    // A panic there has already been printed.
    spawner.reapers.into_iter().for_each(|reaper| drop(reaper.join()));
    if let Some(launcher) = spawner.launcher {
        // A launcher also waits for the end of its ranks' output.
        rustix::stdio::dup2_stderr(std::io::stdout())?;
        stuck_launcher::end(launcher);
    }
    ended.into_iter().try_for_each(|ended| ended.map(drop)).and(served)
}

struct Spawner {
    workers: HashMap<GroupId, Worker>,
    /// The threads that wait for killed workers. One on a GPU can take long to go, and the other
    /// groups' messages must not wait for that.
    reapers: Vec<JoinHandle<()>>,
    inputs: Sender<Input>,
    /// The launcher to end, if a host has been lost.
    launcher: Option<i32>,
}

impl Spawner {
    fn obey(&mut self, group: GroupId, order: Order) -> Result<Vec<Notice>> {
        match (order, self.workers.get_mut(&group)) {
            (Order::Start { command_line, trace }, _) => match Worker::start(command_line, trace) {
                Ok(worker) => {
                    let socket = &self.workers.entry(group).insert_entry(worker).into_mut().socket;
                    forward(socket, self.inputs.clone(), move |it| Input::Worker(group, it))?;
                }
                Err(error) => {
                    let death = Some(format!("did not start: {error:#}"));
                    return Ok(vec![Notice::Ended(WorkerState {
                        death,
                        ..WorkerState::default()
                    })]);
                }
            },
            // A worker that cannot be told has died, which its reader reports.
            (Order::Tell(command), Some(worker)) => drop(protocol::send(&worker.socket, &command)),
            (Order::TakePulse { round }, Some(worker)) => return Ok(vec![worker.pulse(round)]),
            (Order::Inspect, Some(worker)) => return worker.freeze(),
            (Order::Stop, _) => self.end(group, false)?,
            (Order::EndLauncher(launcher), _) => self.launcher = Some(launcher),
            (Order::CallRoll, _) | (_, None) => {}
        }
        Ok(Vec::new())
    }

    fn hear(&mut self, group: GroupId, message: Option<Message>) -> Result<Vec<Notice>> {
        let (Some(mut message), Some(worker)) = (message, self.workers.get_mut(&group)) else {
            return self.end(group, true).map(|()| Vec::new());
        };
        // These may quote the library, which may quote a variable.
        match &mut message {
            Message::Found(finding) | Message::Failed(finding) => {
                finding.message = secrets::hide(&finding.message);
            }
            Message::Skipped(skip) => skip.reason = secrets::hide(&skip.reason),
            _ => {}
        }
        let is_done = matches!(message, Message::Done(_));
        let mut notices = if is_done { worker.take_records()? } else { Vec::new() };
        notices.push(Notice::Said(message));
        Ok(notices)
    }

    fn end(&mut self, group: GroupId, gone: bool) -> Result<()> {
        let Some(worker) = self.workers.remove(&group) else { return Ok(()) };
        let inputs = self.inputs.clone();
        // Nobody listens once the supervisor has hung up.
        let reap = move || drop(inputs.send(Input::Ended(group, worker.end(gone))));
        self.reapers.retain(|reaper| !reaper.is_finished());
        self.reapers.push(thread::Builder::new().name("reaper".into()).spawn(reap)?);
        Ok(())
    }
}
