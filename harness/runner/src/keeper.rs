//! The process that starts, watches and kills one rank's workers.
//!
//! It is started before MPI is, because some network libraries forbid a fork afterwards. It has a
//! process group of its own, so that it outlives a killed supervisor just long enough to clean up.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Sender};

use anyhow::Result;
use gin_worker::protocol::{self, Message};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::orders::{CrewId, Ending, Notice, Order};
use crate::process::{Worker, forward};

/// The first argument that makes an executable a keeper.
pub const KEEPER_ARGUMENT: &str = "--internal-keeper";
/// A worker has about this many threads that spin.
pub const CPUS_WANTED: usize = 4;

/// `None` is the end of a stream.
enum Event {
    Supervisor(Option<(CrewId, Order)>),
    Worker(CrewId, Option<Message>),
}

/// Launchers bind a rank to one core, where a worker's spinning threads would starve each other.
/// Gives how many CPUs this thread and its children may then use.
pub fn widen_affinity() -> usize {
    if sched_getaffinity(None).is_ok_and(|cpus| (cpus.count() as usize) < CPUS_WANTED) {
        let mut all = CpuSet::new();
        (0..CpuSet::MAX_CPU).for_each(|cpu| all.set(cpu));
        // The kernel narrows this to the job's cgroup; a refusal only costs speed.
        let _ = sched_setaffinity(None, &all);
    }
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Obeys the supervisor on standard input until it hangs up.
pub fn serve() -> Result<()> {
    // SAFETY: it closes nothing here, and only keeps the launcher's descriptors from workers.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
    // The soft NIC has several sockets for each rank. A refusal shows when they run out.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let supervisor = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let (sender, events) = mpsc::channel();
    forward(&supervisor, sender.clone(), Event::Supervisor)?;
    let mut keeper = Keeper { workers: HashMap::new(), events: sender };
    let mut serve = || loop {
        let (crew, notices) = match events.recv()? {
            Event::Supervisor(None) => return Ok(()),
            Event::Supervisor(Some((crew, order))) => (crew, keeper.obey(crew, order)?),
            Event::Worker(crew, message) => (crew, keeper.hear(crew, message)?),
        };
        if notices.iter().any(|notice| protocol::send(&supervisor, &(crew, notice)).is_err()) {
            return anyhow::Ok(());
        }
    };
    let served = serve();
    let ended: Vec<_> = keeper.workers.into_values().map(|worker| worker.end(false)).collect();
    ended.into_iter().try_for_each(|ended| ended.map(drop)).and(served)
}

struct Keeper {
    workers: HashMap<CrewId, Worker>,
    events: Sender<Event>,
}

impl Keeper {
    fn obey(&mut self, crew: CrewId, order: Order) -> Result<Vec<Notice>> {
        match (order, self.workers.get_mut(&crew)) {
            (Order::Start { executable, environment, trace }, _) => {
                match Worker::start(&executable, environment, trace) {
                    Ok(worker) => {
                        let socket =
                            &self.workers.entry(crew).insert_entry(worker).into_mut().socket;
                        forward(socket, self.events.clone(), move |it| Event::Worker(crew, it))?;
                    }
                    Err(error) => {
                        let death = Some(format!("did not start: {error:#}"));
                        return Ok(vec![Notice::Ended(Ending { death, ..Ending::default() })]);
                    }
                }
            }
            // A worker that cannot be told has died, which its reader reports.
            (Order::Tell(command), Some(worker)) => drop(protocol::send(&worker.socket, &command)),
            (Order::Inspect, Some(worker)) => {
                worker.freeze();
                return Ok(vec![Notice::Inspected]);
            }
            (Order::Stop, _) => return self.end(crew, false),
            (_, None) => {}
        }
        Ok(Vec::new())
    }

    fn hear(&mut self, crew: CrewId, message: Option<Message>) -> Result<Vec<Notice>> {
        let (Some(message), Some(worker)) = (message, self.workers.get_mut(&crew)) else {
            return self.end(crew, true);
        };
        let is_done = matches!(message, Message::Done(_));
        let mut notices = if is_done { worker.take_records()? } else { Vec::new() };
        notices.push(Notice::Said(message));
        Ok(notices)
    }

    fn end(&mut self, crew: CrewId, gone: bool) -> Result<Vec<Notice>> {
        self.workers.remove(&crew).map_or(Ok(Vec::new()), |worker| worker.end(gone))
    }
}
