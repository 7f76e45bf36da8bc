//! What ends a job from outside its cases: a signal, a crash, or the loss of a process or a host.

use gin_report::ending::Ending;
use gin_report::events::{Run, Suspect};
use gin_report::exit::Exit;
use gin_report::hosts::locate;
use gin_report::words::{group_ranks, name_ranks};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

pub(crate) const ENDING_SIGNALS: [i32; 3] = [SIGHUP, SIGINT, SIGTERM];

/// Each list of ranks is sorted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Halt {
    Signal(i32),
    SpawnerDied(usize),
    SilentSupervisors { ranks: Vec<usize>, seconds: u64 },
    SilentSpawners { ranks: Vec<usize>, seconds: u64 },
    UnkillableWorkers(Vec<usize>),
}

/// The error that a [`Halt`] becomes. No worker can be started after it.
#[derive(Debug)]
struct Halted(Ending);

impl std::fmt::Display for Halted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0.error.as_deref().unwrap_or_default())
    }
}

impl std::error::Error for Halted {}

impl Halt {
    /// `hosts` are by rank, or empty if they are not known.
    pub fn error(&self, hosts: &[String]) -> anyhow::Error {
        let (ranks, process, state) = match self {
            Self::Signal(signal) => {
                let name = signal_hook::low_level::signal_name(*signal).unwrap_or("a signal");
                let message = format!("interrupted by {name}");
                return Halted(Ending::stopped(Exit::Interrupted(*signal), message)).into();
            }
            Self::SpawnerDied(rank) => {
                (std::slice::from_ref(rank), "spawner process", "has died".into())
            }
            Self::SilentSupervisors { ranks, seconds } => {
                (&ranks[..], "supervisor process", silent(*seconds))
            }
            Self::SilentSpawners { ranks, seconds } => {
                (&ranks[..], "spawner process", silent(*seconds))
            }
            Self::UnkillableWorkers(ranks) => {
                (&ranks[..], "worker", "cannot be killed; its driver may be stuck".into())
            }
        };
        let run = Run { rank_hosts: hosts.to_vec(), ..Run::default() };
        let each = |ranks: &[usize]| if ranks.len() > 1 { "each of " } else { "" };
        let message = format!("the {process} of {}{} {state}", each(ranks), locate(ranks, &run));
        let by_host = group_ranks(ranks.iter().filter_map(|&it| Some((it, hosts.get(it)?))));
        let blame = |(host, ranks): (&String, Vec<usize>)| {
            let why = format!("the {process} of {}{} {state}", each(&ranks), name_ranks(&ranks));
            Suspect { host: host.clone(), ranks, why }
        };
        let mut suspects: Vec<_> = by_host.into_iter().map(blame).collect();
        if let Self::SilentSupervisors { seconds, .. } = self {
            explain_lost_hosts(&mut suspects, hosts, *seconds);
        }
        Halted(Ending { suspects, ..Ending::stopped(Exit::SetUp, message) }).into()
    }
}

fn silent(seconds: u64) -> String {
    format!("has not answered for {seconds} s")
}

/// Where all of a host's ranks are silent, the host is lost. Where all other hosts are, it is more
/// likely that rank 0's has been cut off.
fn explain_lost_hosts(suspects: &mut Vec<Suspect>, hosts: &[String], seconds: u64) {
    let all = group_ranks(hosts.iter().enumerate());
    let Some(((own_host, own_ranks), others)) = all.split_first() else { return };
    let mut lost = 0;
    for suspect in suspects.iter_mut() {
        if others.iter().any(|(_, ranks)| *ranks == suspect.ranks) {
            suspect.why = format!("it {}: it is down, cut off or frozen", silent(seconds));
            lost += 1;
        }
    }
    if lost > 0 && lost == others.len() {
        let why = format!("no other host has answered it for {seconds} s, so it may be cut off");
        if lost > 1 {
            suspects.clear();
        }
        suspects.push(Suspect { host: (*own_host).clone(), ranks: own_ranks.clone(), why });
    }
}

/// Whether `error` ends the job, so that nothing more can be tried in it.
pub fn has_halted(error: &anyhow::Error) -> bool {
    error.is::<Halted>()
}

/// How the process should exit after `error`.
pub fn exit_after(error: &anyhow::Error) -> Exit {
    ending_after(error).exit
}

/// How a run ends that `error` has stopped.
pub fn ending_after(error: &anyhow::Error) -> Ending {
    let other = || Ending::stopped(Exit::SetUp, format!("{error:#}"));
    error.downcast_ref().map_or_else(other, |Halted(ending)| ending.clone())
}
