//! Connecting one rank to every rank of a group, and every rank to it.
//!
//! A peer at another address gets several rails. One at the same address gets one, on which the
//! dialler offers its arena, and which stays a plain socket if the peer cannot map that.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use gin_trace::TraceEvent;

use crate::arena::{Arena, Key};
use crate::initiator::Initiator;
use crate::link::Link;
use crate::pipe::{Pipe, Shortcut};
use crate::responder::Responder;
use crate::{Admission, Caller, Contact, Listener, Nic};

const RAILS: usize = 2;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Wiring {
    pub initiators: Vec<Initiator>,
    pub responders: Vec<Responder>,
    /// This rank's, and those of the peers that it could map.
    pub arenas: Vec<Arc<Arena>>,
}

struct Group<'a> {
    nic: Arc<Nic>,
    rank: usize,
    peers: &'a [Contact],
    device: u32,
    arena: Arc<Arena>,
}

pub(crate) fn wire(listener: &mut Listener, rank: usize, peers: &[Contact]) -> Result<Wiring> {
    let nic = listener.nic.clone();
    let device = nic.endpoints_made.fetch_add(1, Ordering::Relaxed);
    let group = Group { nic, rank, peers, device, arena: Arc::new(Arena::new(peers.len())?) };
    // Dialling and admitting overlap, or a large job would fill the listeners' backlogs.
    let (initiators, responders) = thread::scope(|scope| {
        let dialler = scope.spawn(|| group.dial_all());
        let responders = group.admit_all(listener);
        let initiators = dialler.join().map_err(|_| anyhow!("the dialling thread panicked"))?;
        anyhow::Ok((initiators?, responders?))
    })?;
    let mut arenas: Vec<_> = responders.iter().filter_map(|r| r.link.arena().cloned()).collect();
    arenas.retain(|arena| !Arc::ptr_eq(arena, &group.arena));
    arenas.push(group.arena);
    Ok(Wiring { initiators, responders, arenas })
}

impl Group<'_> {
    fn is_near(&self, peer: usize) -> bool {
        let address = self.peers.get(peer).map(|contact| contact.address.ip());
        !self.nic.behaviour.sockets_only && address == Some(self.nic.address)
    }

    fn rails_to(&self, peer: usize) -> usize {
        if self.is_near(peer) { 1 } else { RAILS }
    }

    fn dial_all(&self) -> Result<Vec<Initiator>> {
        let dial = |peer: usize| {
            let caller = Caller { rank: self.rank as u32, connection: fastrand::u32(..), rail: 0 };
            let rails = (0..self.rails_to(peer) as u32)
                .map(|rail| self.peers[peer].dial(Caller { rail, ..caller }));
            let mut rails = rails.collect::<Result<Vec<_>>>()?;
            if self.is_near(peer) {
                rails[0].write_all(self.arena.key().map(u64::to_le_bytes).as_flattened())?;
            }
            Ok((caller.connection, rails))
        };
        let dialled = (0..self.peers.len()).map(dial).collect::<Result<Vec<_>>>()?;
        let finish = |(peer, (connection, rails)): (usize, (u32, Vec<TcpStream>))| {
            let link = |socket| {
                let accepted = self.is_near(peer) && read_exactly(&socket)? == [1];
                let arena = self.arena.clone();
                let shortcut = Shortcut { arena, connection: peer, dialled: true };
                Ok(Link::new(Pipe::new(socket, accepted.then_some(shortcut))?))
            };
            let route = TraceEvent {
                device: self.device,
                connection,
                peer: peer as u32,
                ..TraceEvent::default()
            };
            Ok(Initiator::new(route, rails.into_iter().map(link).collect::<Result<_>>()?))
        };
        dialled.into_iter().enumerate().map(finish).collect()
    }

    fn admit_all(&self, listener: &mut Listener) -> Result<Vec<Responder>> {
        let deadline = Instant::now() + CONNECT_TIMEOUT;
        let expected = (0..self.peers.len()).map(|peer| self.rails_to(peer)).sum();
        let mut responders = Vec::new();
        while responders.len() < expected {
            let Some(Admission { socket, caller }) = listener.admit()? else {
                ensure!(
                    Instant::now() < deadline,
                    "only {} of {expected} connections reached the soft NIC at {}",
                    responders.len(),
                    listener.contact().address
                );
                listener.wait(Duration::from_millis(100));
                continue;
            };
            let (Caller { rank: peer, connection, rail }, device) = (caller, self.device);
            let near = self.is_near(peer as usize);
            let shortcut = if near { self.answer_offer(&socket)? } else { None };
            let route =
                TraceEvent { device, rail: rail as u16, connection, peer, ..TraceEvent::default() };
            responders.push(Responder::new(route, Link::new(Pipe::new(socket, shortcut)?)));
        }
        Ok(responders)
    }

    fn answer_offer(&self, mut socket: &TcpStream) -> Result<Option<Shortcut>> {
        let bytes: [u8; size_of::<Key>()] = read_exactly(socket)?;
        let key = std::array::from_fn(|i| u64::from_le_bytes(bytes.as_chunks().0[i]));
        let own = key == self.arena.key();
        let arena =
            if own { Some(self.arena.clone()) } else { Arena::open(key).ok().map(Arc::new) };
        let arena = arena.filter(|arena| arena.rings(self.rank).is_some());
        socket.write_all(&[arena.is_some().into()])?;
        Ok(arena.map(|arena| Shortcut { arena, connection: self.rank, dialled: false }))
    }
}

fn read_exactly<const BYTES: usize>(mut socket: &TcpStream) -> Result<[u8; BYTES]> {
    socket.set_nonblocking(false)?;
    socket.set_read_timeout(Some(CONNECT_TIMEOUT))?;
    let mut bytes = [0; BYTES];
    socket.read_exact(&mut bytes).context("a peer of the soft NIC did not finish connecting")?;
    Ok(bytes)
}
