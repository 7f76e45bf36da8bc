//! One supervisor's connections: to its own spawner, and to the other supervisors.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use gin_worker::protocol;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::process::child::{forward, spawn_connected};
use crate::process::mpi_channel::MpiChannel;
use crate::process::orders::{GroupId, Notice, Order};
use crate::process::spawner::SPAWNER_ARGUMENT;
use gin_report::exit::Exit;

/// MPI has nothing to sleep on, so it is polled, less often the longer it has been quiet.
const LONGEST_NAP: Duration = Duration::from_millis(2);

/// The error that a signal to this process becomes.
#[derive(Debug)]
pub struct Interrupted(pub i32);

impl std::fmt::Display for Interrupted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = signal_hook::low_level::signal_name(self.0).unwrap_or("a signal");
        write!(f, "interrupted by {name}")
    }
}

impl std::error::Error for Interrupted {}

/// How the process should exit after `error`.
pub fn exit_after(error: &anyhow::Error) -> Exit {
    error.downcast_ref().map_or(Exit::SetUp, |Interrupted(signal)| Exit::Interrupted(*signal))
}

/// From rank 0 to another supervisor.
#[derive(Serialize, Deserialize)]
enum Down<O> {
    Spawner(GroupId, O),
    Finish(Exit),
}

/// From another supervisor to rank 0.
#[derive(Serialize, Deserialize)]
enum Up {
    /// Its first message, which the executable composes.
    Introduction(serde_json::Value),
    Spawner(GroupId, Notice),
}

enum Heard<T> {
    Spawner(GroupId, Notice),
    Supervisor(usize, T),
}

pub struct Supervisor {
    mpi: MpiChannel,
    spawner: Child,
    to_spawner: UnixStream,
    from_spawner: Receiver<Option<(GroupId, Notice)>>,
    signal: Arc<AtomicUsize>,
    groups_started: GroupId,
}

impl Supervisor {
    /// Starts the spawner, then MPI.
    pub fn join() -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(SPAWNER_ARGUMENT).stdout(Stdio::null());
        let (spawner, to_spawner) = spawn_connected(command)?;
        let (sender, from_spawner) = mpsc::channel();
        forward(&to_spawner, sender, |notice| notice)?;
        let mpi = MpiChannel::join()?;
        let signal = Arc::new(AtomicUsize::new(0));
        for number in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::flag::register_usize(number, signal.clone(), number as usize)?;
        }
        Ok(Self { mpi, spawner, to_spawner, from_spawner, signal, groups_started: 0 })
    }

    pub fn rank(&self) -> usize {
        self.mpi.rank()
    }

    pub fn ranks(&self) -> usize {
        self.mpi.ranks()
    }

    /// On rank 0: a number that no group of this job has had.
    pub(crate) fn new_group_id(&mut self) -> GroupId {
        self.groups_started += 1;
        self.groups_started
    }

    fn listen<T: DeserializeOwned>(
        &mut self,
        deadline: Option<Instant>,
    ) -> Result<Option<Heard<T>>> {
        let start = Instant::now();
        loop {
            if let signal @ 1.. = self.signal.load(Ordering::Relaxed) {
                bail!(Interrupted(signal as i32));
            }
            if let Some((rank, message)) = self.mpi.receive()? {
                return Ok(Some(Heard::Supervisor(rank, message)));
            }
            let nap = (start.elapsed() / 8).clamp(Duration::from_micros(20), LONGEST_NAP);
            if let Ok(notice) = self.from_spawner.recv_timeout(nap) {
                let dead = || format!("the spawner process of rank {} has died", self.rank());
                let (group, notice) = notice.with_context(dead)?;
                return Ok(Some(Heard::Spawner(group, notice)));
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(None);
            }
        }
    }

    /// On rank 0: the next notice with its rank and group, or `None` at the deadline.
    pub fn receive(&mut self, deadline: Instant) -> Result<Option<(usize, GroupId, Notice)>> {
        Ok(match self.listen(Some(deadline))? {
            Some(Heard::Spawner(group, notice)) => Some((0, group, notice)),
            Some(Heard::Supervisor(rank, Up::Spawner(group, notice))) => {
                Some((rank, group, notice))
            }
            Some(Heard::Supervisor(_, Up::Introduction(_))) | None => None,
        })
    }

    /// On rank 0.
    pub fn send(&mut self, rank: usize, group: GroupId, order: &Order) -> Result<()> {
        match rank {
            0 => protocol::send(&self.to_spawner, &(group, order)),
            _ => self.mpi.send(rank, &Down::Spawner(group, order)),
        }
    }

    /// On rank 0: every rank's introduction.
    pub fn introductions(&mut self, mine: serde_json::Value) -> Result<Vec<serde_json::Value>> {
        let mut all = vec![serde_json::Value::Null; self.ranks()];
        all[0] = mine;
        for _ in 1..self.ranks() {
            match self.listen(None)? {
                Some(Heard::Supervisor(rank, Up::Introduction(theirs))) => all[rank] = theirs,
                _ => bail!("a rank did not introduce itself; do all run the same gin-tests?"),
            }
        }
        Ok(all)
    }

    /// On every other rank: passes messages between rank 0 and the spawner until the run is over.
    pub fn relay(&mut self, introduction: serde_json::Value) -> Result<Exit> {
        self.mpi.send(0, &Up::Introduction(introduction))?;
        loop {
            match self.listen(None)? {
                Some(Heard::Spawner(group, notice)) => {
                    self.mpi.send(0, &Up::Spawner(group, notice))?
                }
                Some(Heard::Supervisor(_, Down::Finish(exit))) => return Ok(exit),
                Some(Heard::Supervisor(_, Down::<Order>::Spawner(group, order))) => {
                    protocol::send(&self.to_spawner, &(group, order))?
                }
                None => {}
            }
        }
    }

    /// Ends the spawner and its worker, then MPI. Rank 0 first tells the others to do the same.
    pub fn finish(mut self, exit: Exit) {
        let together = !matches!(exit, Exit::Interrupted(_));
        if together && self.rank() == 0 {
            for rank in 1..self.ranks() {
                self.mpi
                    .send(rank, &Down::<Order>::Finish(exit))
                    .expect("an exit code can be serialised");
            }
        }
        self.end_spawner();
        if together { self.mpi.leave() } else { self.mpi.abandon(exit) }
    }

    /// Ends the spawner and its worker, and leaves the other ranks to the launcher.
    pub fn leave_alone(mut self, exit: Exit) {
        self.end_spawner();
        self.mpi.abandon(exit);
    }

    fn end_spawner(&mut self) {
        // Either fails only if the spawner has already gone.
        let _ = self.to_spawner.shutdown(Shutdown::Both);
        let _ = self.spawner.wait();
    }
}
