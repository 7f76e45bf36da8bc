//! One supervisor's connections: to its own spawner, and to the other supervisors.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use gin_report::exit::Exit;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::plan::budget;
use crate::process::halt::{ENDING_SIGNALS, Halt};
pub use crate::process::halt::{ending_after, exit_after, has_halted};
use crate::process::last_words;
use crate::process::mpi_channel::MpiChannel;
use crate::process::orders::{GroupId, Notice, Order};
use crate::process::roll_call::{RollCall, Ticker, patience_with_rank_0};
use crate::process::spawner_handle::SpawnerHandle;
use crate::process::stuck_launcher;

/// MPI has nothing to sleep on, so it is polled, less often the longer it has been quiet.
const LONGEST_NAP: Duration = Duration::from_millis(2);
/// How long a rank that must halt goes on relaying, so that rank 0 can close its outputs. The first
/// rank to exit makes the launcher kill the rest.
const RELAY_GRACE: Duration = Duration::from_secs(5);
/// How long rank 0 waits for the others to take their leave, when some may be gone.
const HASTY_PATIENCE: Duration = Duration::from_millis(200);
/// Rank 1 speaks for all if rank 0 is silent. The rest wait this much longer, in case it is too.
const SECONDS_FOR_RANK_1: u64 = 3;
/// No group has this number.
const NO_GROUP: GroupId = 0;

/// From rank 0 to another supervisor.
#[derive(Serialize, Deserialize)]
enum Down<O> {
    Spawner(GroupId, O),
    /// With the name of rank 0's host, in case it falls silent.
    CallRoll(Option<String>),
    /// `together` says that all ranks are there to end MPI.
    Finish {
        exit: Exit,
        together: bool,
    },
}

/// From another supervisor to rank 0.
#[derive(Serialize, Deserialize)]
enum Up {
    /// Its first message, which the executable composes.
    Introduction(serde_json::Value),
    Spawner(GroupId, Notice),
    Present,
    Halt(Halt),
    /// Its last message, which answers [`Down::Finish`].
    Finished,
}

enum Heard<T> {
    Halt(Halt),
    Spawner(GroupId, Notice),
    Supervisor(usize, T),
    /// A roll call is due. With how many seconds of silence to count, which is none unless every
    /// message has been read since the last.
    Tick(u64),
}

pub struct Supervisor {
    mpi: MpiChannel,
    spawner: SpawnerHandle,
    signal: Arc<AtomicUsize>,
    groups_started: GroupId,
    /// By rank, once rank 0 knows them.
    hosts: Vec<String>,
    /// A case's deadline, from which follows how long a process may be silent.
    pub deadline: Duration,
    ticker: Ticker,
    has_been_idle: bool,
    roll_call: RollCall,
    /// On rank 0: the first halt on any rank, which every later wait fails with.
    halt: Option<Halt>,
    /// Lets rank 0 hear the spawners' last notices after a halt.
    pub(crate) ignores_halt: bool,
}

impl Supervisor {
    /// Starts the spawner, then MPI.
    pub fn join() -> Result<Self> {
        // Past `ulimit -f`, a file or shared memory then gives an error and not a crash. The spawner
        // and its workers inherit this.
        // SAFETY: ignoring a signal installs no handler.
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        let spawner = SpawnerHandle::start()?;
        let mpi = MpiChannel::join()?;
        let signal = Arc::new(AtomicUsize::new(0));
        for number in ENDING_SIGNALS {
            signal_hook::flag::register_usize(number, signal.clone(), number as usize)?;
        }
        Ok(Self {
            spawner,
            signal,
            groups_started: NO_GROUP,
            hosts: Vec::new(),
            deadline: budget::default_deadline(mpi.ranks()),
            ticker: Ticker::new(mpi.ranks()),
            has_been_idle: false,
            roll_call: RollCall::new(if mpi.rank() == 0 { mpi.ranks() } else { 0 }),
            halt: None,
            ignores_halt: false,
            mpi,
        })
    }

    pub fn rank(&self) -> usize {
        self.mpi.rank()
    }

    pub fn ranks(&self) -> usize {
        self.mpi.ranks()
    }

    pub fn hosts(&self) -> &[String] {
        &self.hosts
    }

    /// On rank 0: notes each rank's host, by which a lost one is named.
    pub fn name_hosts(&mut self, hosts: Vec<String>) -> Result<()> {
        self.hosts = hosts;
        self.call_roll(0).map(drop)
    }

    /// On rank 0: a number that no group of this job has had.
    pub(crate) fn new_group_id(&mut self) -> GroupId {
        self.groups_started += 1;
        self.groups_started
    }

    /// On rank 0: ends the job, unless something has already, and gives the error for that.
    pub(crate) fn halt(&mut self, halt: Halt) -> anyhow::Error {
        self.halt.get_or_insert(halt).error(&self.hosts)
    }

    fn listen<T: DeserializeOwned>(
        &mut self,
        deadline: Option<Instant>,
    ) -> Result<Option<Heard<T>>> {
        let start = Instant::now();
        loop {
            if let signal @ 1.. = self.signal.swap(0, Ordering::Relaxed) {
                return Ok(Some(Heard::Halt(Halt::Signal(signal as i32))));
            }
            if self.ticker.tick() {
                let counts = std::mem::take(&mut self.has_been_idle);
                return Ok(Some(Heard::Tick(u64::from(counts) * self.ticker.seconds)));
            }
            if let Some((rank, message)) = self.mpi.receive()? {
                return Ok(Some(Heard::Supervisor(rank, message)));
            }
            let nap = (start.elapsed() / 8).clamp(Duration::from_micros(20), LONGEST_NAP);
            match self.spawner.notices.recv_timeout(nap) {
                Ok(Some((group, notice))) => return Ok(Some(Heard::Spawner(group, notice))),
                Ok(None) => return Ok(Some(Heard::Halt(Halt::SpawnerDied(self.rank())))),
                Err(RecvTimeoutError::Disconnected) => std::thread::sleep(nap),
                Err(RecvTimeoutError::Timeout) => {}
            }
            self.has_been_idle = true;
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(None);
            }
        }
    }

    /// On rank 0: the next introduction or notice and its rank, or `None` at the deadline. A halt
    /// is an error.
    fn next_message(&mut self, deadline: Option<Instant>) -> Result<Option<(usize, Up)>> {
        loop {
            if let Some(halt) = self.halt.as_ref().filter(|_| !self.ignores_halt) {
                return Err(halt.error(&self.hosts));
            }
            let (rank, message) = match self.listen(deadline)? {
                Some(Heard::Halt(halt)) => (0, Up::Halt(halt)),
                Some(Heard::Spawner(group, notice)) => (0, Up::Spawner(group, notice)),
                Some(Heard::Supervisor(rank, message)) => (rank, message),
                Some(Heard::Tick(seconds)) => {
                    (0, self.call_roll(seconds)?.map_or(Up::Present, Up::Halt))
                }
                None => return Ok(None),
            };
            self.roll_call.supervisors[rank] = 0;
            match message {
                Up::Halt(halt) => _ = self.halt.get_or_insert(halt),
                Up::Spawner(_, Notice::Present) => self.roll_call.spawners[rank] = 0,
                Up::Present | Up::Finished => {}
                Up::Introduction(_) | Up::Spawner(..) => return Ok(Some((rank, message))),
            }
        }
    }

    fn call_roll(&mut self, silent_seconds: u64) -> Result<Option<Halt>> {
        self.spawner.tell(NO_GROUP, &Order::CallRoll);
        let call = Down::<Order>::CallRoll(self.hosts.first().cloned());
        (1..self.ranks()).try_for_each(|rank| self.mpi.send(rank, &call))?;
        Ok(self.roll_call.count(silent_seconds, self.deadline))
    }

    /// On rank 0: the next notice with its rank and group, or `None` at the deadline.
    pub fn receive(&mut self, deadline: Instant) -> Result<Option<(usize, GroupId, Notice)>> {
        Ok(match self.next_message(Some(deadline))? {
            Some((rank, Up::Spawner(group, notice))) => Some((rank, group, notice)),
            _ => None,
        })
    }

    /// On rank 0.
    pub fn send(&mut self, rank: usize, group: GroupId, order: &Order) -> Result<()> {
        if rank == 0 {
            self.spawner.tell(group, order);
            return Ok(());
        }
        self.mpi.send(rank, &Down::Spawner(group, order))
    }

    /// On rank 0: every rank's introduction.
    pub fn introductions(&mut self, mine: serde_json::Value) -> Result<Vec<serde_json::Value>> {
        let mut all = vec![serde_json::Value::Null; self.ranks()];
        all[0] = mine;
        for _ in 1..self.ranks() {
            match self.next_message(None)? {
                Some((rank, Up::Introduction(theirs))) => all[rank] = theirs,
                _ => bail!("a rank did not introduce itself; do all run the same gin-tests?"),
            }
        }
        Ok(all)
    }

    /// On every other rank: passes messages between rank 0 and the spawner until the run is over,
    /// and leaves the job. If rank 0 does not end the run when it must, `complain` is told why.
    pub fn relay(mut self, introduction: serde_json::Value, complain: fn(&anyhow::Error)) -> Exit {
        let relayed = self.pass_messages(introduction);
        self.spawner.end();
        let (exit, together) = match relayed {
            Ok(dismissal) => dismissal,
            Err(error) if exit_after(&error) == Exit::SetUp => {
                complain(&error);
                self.mpi.abort(Exit::SetUp)
            }
            Err(signal) => (exit_after(&signal), false),
        };
        self.leave(exit, together);
        exit
    }

    /// Gives the exit status, and whether all ranks end together.
    fn pass_messages(&mut self, introduction: serde_json::Value) -> Result<(Exit, bool)> {
        self.mpi.send(0, &Up::Introduction(introduction))?;
        let (mut halting, mut silent_seconds) = (None::<(Halt, Instant)>, 0);
        loop {
            let heard = self.listen(halting.as_ref().map(|(_, deadline)| *deadline))?;
            if let Some(Heard::Supervisor(..)) = heard {
                silent_seconds = 0;
            }
            match heard {
                Some(Heard::Halt(halt)) => {
                    self.mpi.send(0, &Up::Halt(halt.clone()))?;
                    halting.get_or_insert((halt, Instant::now() + RELAY_GRACE));
                }
                Some(Heard::Tick(more)) => {
                    silent_seconds += more;
                    let extra = if self.rank() == 1 { 0 } else { SECONDS_FOR_RANK_1 };
                    let seconds = patience_with_rank_0(self.deadline).as_secs() + extra;
                    if silent_seconds > seconds {
                        let halt = Halt::SilentSupervisors { ranks: vec![0], seconds };
                        // Launchers wake a stopped process before they end it, and it then reads this.
                        self.mpi.send(0, &Up::Halt(halt.clone()))?;
                        return Err(halt.error(&self.hosts));
                    }
                }
                Some(Heard::Spawner(group, it)) => self.mpi.send(0, &Up::Spawner(group, it))?,
                Some(Heard::Supervisor(_, Down::Spawner(group, it))) => {
                    self.spawner.tell(group, &it)
                }
                Some(Heard::Supervisor(_, Down::CallRoll(host))) => {
                    self.hosts = Vec::from_iter(host);
                    self.mpi.send(0, &Up::Present)?;
                    self.spawner.tell(NO_GROUP, &Order::CallRoll);
                }
                Some(Heard::Supervisor(_, Down::Finish { exit, together })) => {
                    return self.mpi.send(0, &Up::Finished).map(|()| (exit, together));
                }
                None => return Err(halting.expect("only a halt sets a deadline").0.error(&[])),
            }
        }
    }

    /// On rank 0: tells the others to leave the job with `exit`, and does so too.
    pub fn finish(mut self, exit: Exit) {
        let has_lost_ranks = matches!(self.halt, Some(Halt::SilentSupervisors { .. }));
        let together = !has_lost_ranks && !matches!(exit, Exit::Interrupted(_));
        if !together {
            // Once dismissed, another rank may abort the job.
            last_words::deliver();
        }
        let all_answered = self.dismiss_others(exit, together);
        if all_answered || matches!(exit, Exit::Interrupted(_)) {
            self.spawner.end();
            return self.leave(exit, together);
        }
        match stuck_launcher::find().filter(|_| self.hosts.iter().any(|it| *it != self.hosts[0])) {
            Some(launcher) => {
                self.spawner.tell(NO_GROUP, &Order::EndLauncher(launcher));
                self.spawner.dismiss();
            }
            None => self.spawner.end(),
        }
        self.mpi.abort(exit)
    }

    /// Says whether all have answered. What they sent before is received and dropped, because a
    /// rank cannot leave MPI while a long message of its own is unread.
    fn dismiss_others(&mut self, exit: Exit, together: bool) -> bool {
        let finish = Down::<Order>::Finish { exit, together };
        for rank in 1..self.ranks() {
            self.mpi.send(rank, &finish).expect("an exit code can be serialised");
        }
        let patience = if together { patience_with_rank_0(self.deadline) } else { HASTY_PATIENCE };
        let (deadline, mut awaited) = (Instant::now() + patience, self.ranks() - 1);
        while awaited > 0 {
            match self.listen(Some(deadline)) {
                Ok(Some(Heard::Supervisor(_, Up::Finished))) => awaited -= 1,
                Ok(None) => return false,
                _ => {}
            }
        }
        true
    }

    fn leave(self, exit: Exit, together: bool) {
        if !together {
            return self.mpi.abandon(exit);
        }
        // MPI would wait for ever for a rank that is lost just now.
        let patience = patience_with_rank_0(self.deadline);
        std::thread::spawn(move || {
            std::thread::sleep(patience);
            signal_hook::low_level::exit(exit.code().into());
        });
        self.mpi.leave();
    }
}
