//! `check` under a launcher.
//!
//! Each schedule is a fresh start of the program, and MPI cannot start twice in one job. So every rank
//! tells the first what it was to run, and waits for the exit status. The first starts them all, as
//! it does for `-np`.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use gin_preload::place::Place;
use gin_provider::launcher::Launcher;
use gin_report::exit::Exit;
use gin_report::words::name_ranks;
use rustix::net::sockopt::socket_peercred;
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};

use crate::exec::ExecOptions;
use crate::exec::own_ranks::Invocation;
use crate::exec::rendezvous::job_number;
use crate::exec::stage::place_in_job;

/// How much later than another a rank may start.
const PATIENCE: Duration = Duration::from_secs(60);
const PERIOD: Duration = Duration::from_millis(5);

#[derive(Serialize, Deserialize)]
struct Introduction {
    rank: usize,
    invocation: Invocation,
}

/// The first rank's side.
#[derive(Default)]
pub struct Gathering {
    /// By rank. `None` if the program is to be started once, as it is.
    pub(crate) ranks: Option<Vec<Invocation>>,
    others: Vec<UnixStream>,
}

impl Gathering {
    /// Learns which ranks there are to start: those of `-np`, or those of the launcher.
    pub fn gather(&mut self, options: &ExecOptions) -> Result<()> {
        self.ranks = options.own_ranks()?;
        let (place, address) = meeting_point(options)?;
        if place.is_alone() {
            return Ok(());
        }
        let listener = UnixListener::bind_addr(&address).context("cannot listen for the ranks")?;
        listener.set_nonblocking(true)?;
        let mut ranks = vec![None; place.ranks];
        ranks[0] = Some(Invocation::here(&options.command)?);
        let start = Instant::now();
        while ranks.iter().any(Option::is_none) {
            match listener.accept() {
                Ok((stream, _)) if is_own_user(&stream)? => {
                    let Introduction { rank, invocation } = hear(&stream)?;
                    let seat = ranks.get_mut(rank).filter(|seat| seat.is_none());
                    *seat.with_context(|| format!("another job's rank {rank} has called"))? =
                        Some(invocation);
                    self.others.push(stream);
                }
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error.into()),
                _ if start.elapsed() < PATIENCE => thread::sleep(PERIOD),
                _ => {
                    let absent: Vec<_> =
                        (0..place.ranks).filter(|&it| ranks[it].is_none()).collect();
                    bail!("check has not started on {}", name_ranks(&absent));
                }
            }
        }
        self.ranks = Some(ranks.into_iter().flatten().collect());
        Ok(())
    }

    /// How many ranks the program will have, as far as that is known.
    pub fn count(&self) -> usize {
        self.ranks.as_ref().map_or(1, Vec::len)
    }

    /// It comes last, because a launcher ends every rank when one has failed.
    pub fn dismiss(self, exit: Exit) {
        // A rank that has gone needs no status.
        self.others.iter().for_each(|mut stream| _ = stream.write_all(&[exit.code()]));
    }
}

/// The whole part of any other rank. Gives the first one's exit status.
pub fn follow(options: &ExecOptions) -> Result<u8> {
    options.own_ranks()?;
    let (place, address) = meeting_point(options)?;
    let start = Instant::now();
    let mut stream = loop {
        match UnixStream::connect_addr(&address) {
            Err(_) if start.elapsed() < PATIENCE => thread::sleep(PERIOD),
            stream => break stream.context("check has not started on rank 0")?,
        }
    };
    ensure!(is_own_user(&stream)?, "another user's process has answered for rank 0");
    let invocation = Invocation::here(&options.command)?;
    let introduction = serde_json::to_string(&Introduction { rank: place.rank, invocation })?;
    stream.write_all((introduction + "\n").as_bytes())?;
    let mut status = [0];
    stream.read_exact(&mut status).context("rank 0 has ended with no verdict")?;
    Ok(status[0])
}

/// The socket has no file, so nothing is left of it however the job ends.
fn meeting_point(options: &ExecOptions) -> Result<(Place, SocketAddr)> {
    let launcher = Launcher::detect();
    let place = place_in_job(launcher.as_ref(), options.node_size)?;
    let job = job_number(place, launcher.map(|launcher| launcher.kind));
    let name = format!("gin-tests-check/{}/{job}", geteuid().as_raw());
    Ok((place, SocketAddr::from_abstract_name(name)?))
}

/// Anyone can reach such a socket, and what it carries is a command to run, with its environment.
fn is_own_user(stream: &UnixStream) -> Result<bool> {
    Ok(socket_peercred(stream)?.uid == geteuid())
}

fn hear(stream: &UnixStream) -> Result<Introduction> {
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    serde_json::from_str(&line).context("a rank has ended before it said what it runs")
}
