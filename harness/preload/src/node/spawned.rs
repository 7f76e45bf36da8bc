//! Ranks that the program starts with no launcher, as `mp.spawn` does.
//!
//! Nothing tells such a process from any other until NCCL starts in it and asks for the host name,
//! by which it knows its node. So each takes the first free seat then, and gets that seat's node.

use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::{Mutex, PoisonError};

use gin_provider::node_name;

use crate::place::Place;
use crate::settings::Settings;

/// It is held by binding a socket that has no file, so it is free again however the process ends.
struct Seat {
    /// A forked child inherits this, and needs a seat of its own.
    process: u32,
    number: usize,
    _claim: UnixDatagram,
}

static SEAT: Mutex<Option<Seat>> = Mutex::new(None);

/// The number of this process's seat, if it has taken one.
pub(super) fn seat() -> Option<usize> {
    let seat = SEAT.lock().unwrap_or_else(PoisonError::into_inner);
    seat.as_ref().filter(|seat| seat.process == std::process::id()).map(|seat| seat.number)
}

/// The host name to give NCCL, if no launcher has given this process a node.
pub(super) fn name_for_nccl() -> Option<String> {
    let place = Place::inherited().filter(Place::is_alone)?;
    let exec = Settings::inherited().ok()?.exec;
    let mut seat = SEAT.lock().unwrap_or_else(PoisonError::into_inner);
    if seat.as_ref().is_none_or(|seat| seat.process != std::process::id()) {
        *seat = first_free_seat(exec);
    }
    let place = Place { rank: seat.as_ref()?.number, ..place };
    // Ranks of one communicator may also be started by separate commands. NCCL's log leaves out
    // what follows the dot.
    Some(format!("{}.{exec}", node_name(place.node())))
}

fn first_free_seat(exec: u32) -> Option<Seat> {
    let mut number = 0;
    loop {
        let name = SocketAddr::from_abstract_name(format!("gin-tests-exec/{exec}/{number}"));
        match UnixDatagram::bind_addr(&name.ok()?) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => number += 1,
            claim => {
                return Some(Seat { process: std::process::id(), number, _claim: claim.ok()? });
            }
        }
    }
}
