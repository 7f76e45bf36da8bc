//! One supervisor's connections: to its own keeper, and to the other supervisors.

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

use crate::exit::Exit;
use crate::keeper::KEEPER_ARGUMENT;
use crate::mesh::Mesh;
use crate::orders::{CrewId, Notice, Order};
use crate::process::{forward, spawn_connected};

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
    Keeper(CrewId, O),
    Finish(Exit),
}

/// From another supervisor to rank 0.
#[derive(Serialize, Deserialize)]
enum Up {
    /// Its first message, which the executable composes.
    Introduction(serde_json::Value),
    Keeper(CrewId, Notice),
}

enum Heard<T> {
    Keeper(CrewId, Notice),
    Supervisor(usize, T),
}

pub struct Fleet {
    mesh: Mesh,
    keeper: Child,
    to_keeper: UnixStream,
    from_keeper: Receiver<Option<(CrewId, Notice)>>,
    signal: Arc<AtomicUsize>,
}

impl Fleet {
    /// Starts the keeper, then MPI.
    pub fn join() -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(KEEPER_ARGUMENT).stdout(Stdio::null());
        let (keeper, to_keeper) = spawn_connected(command)?;
        let (sender, from_keeper) = mpsc::channel();
        forward(&to_keeper, sender, |notice| notice)?;
        let mesh = Mesh::join()?;
        let signal = Arc::new(AtomicUsize::new(0));
        for number in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::flag::register_usize(number, signal.clone(), number as usize)?;
        }
        Ok(Self { mesh, keeper, to_keeper, from_keeper, signal })
    }

    pub fn rank(&self) -> usize {
        self.mesh.rank()
    }

    pub fn ranks(&self) -> usize {
        self.mesh.ranks()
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
            if let Some((rank, message)) = self.mesh.receive()? {
                return Ok(Some(Heard::Supervisor(rank, message)));
            }
            let nap = (start.elapsed() / 8).clamp(Duration::from_micros(20), LONGEST_NAP);
            if let Ok(notice) = self.from_keeper.recv_timeout(nap) {
                let dead = || format!("the keeper process of rank {} has died", self.rank());
                let (crew, notice) = notice.with_context(dead)?;
                return Ok(Some(Heard::Keeper(crew, notice)));
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(None);
            }
        }
    }

    /// On rank 0: the next notice with its rank and crew, or `None` at the deadline.
    pub fn receive(&mut self, deadline: Instant) -> Result<Option<(usize, CrewId, Notice)>> {
        Ok(match self.listen(Some(deadline))? {
            Some(Heard::Keeper(crew, notice)) => Some((0, crew, notice)),
            Some(Heard::Supervisor(rank, Up::Keeper(crew, notice))) => Some((rank, crew, notice)),
            Some(Heard::Supervisor(_, Up::Introduction(_))) | None => None,
        })
    }

    /// On rank 0.
    pub fn send(&mut self, rank: usize, crew: CrewId, order: &Order) -> Result<()> {
        match rank {
            0 => protocol::send(&self.to_keeper, &(crew, order)),
            _ => self.mesh.send(rank, &Down::Keeper(crew, order)),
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

    /// On every other rank: passes messages between rank 0 and the keeper until the run is over.
    pub fn relay(&mut self, introduction: serde_json::Value) -> Result<Exit> {
        self.mesh.send(0, &Up::Introduction(introduction))?;
        loop {
            match self.listen(None)? {
                Some(Heard::Keeper(crew, notice)) => {
                    self.mesh.send(0, &Up::Keeper(crew, notice))?
                }
                Some(Heard::Supervisor(_, Down::Finish(exit))) => return Ok(exit),
                Some(Heard::Supervisor(_, Down::<Order>::Keeper(crew, order))) => {
                    protocol::send(&self.to_keeper, &(crew, order))?
                }
                None => {}
            }
        }
    }

    /// Ends the keeper and its worker, then MPI. Rank 0 first tells the others to do the same.
    pub fn finish(mut self, exit: Exit) {
        let together = !matches!(exit, Exit::Interrupted(_));
        if together && self.rank() == 0 {
            for rank in 1..self.ranks() {
                self.mesh
                    .send(rank, &Down::<Order>::Finish(exit))
                    .expect("an exit code can be serialised");
            }
        }
        self.dismiss_keeper();
        if together { self.mesh.leave() } else { self.mesh.abandon(exit) }
    }

    /// Ends the keeper and its worker, and leaves the other ranks to the launcher.
    pub fn desert(mut self, exit: Exit) {
        self.dismiss_keeper();
        self.mesh.abandon(exit);
    }

    fn dismiss_keeper(&mut self) {
        // Either fails only if the keeper has already gone.
        let _ = self.to_keeper.shutdown(Shutdown::Both);
        let _ = self.keeper.wait();
    }
}
