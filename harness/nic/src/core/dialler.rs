//! Making the rails to a peer, and taking those from one.
//!
//! A peer at another IP address gets several rails. One at the same address gets one, on which the
//! dialler offers its arena, and which stays a plain socket if the peer cannot map that.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::trace::{TraceEvent, UnderWay};
use anyhow::{Context, Result};
use parking_lot::Mutex;

use crate::core::arena::Arena;
use crate::core::connect::Offer;
use crate::core::link::Link;
use crate::core::pipe::{Pipe, Shortcut};
use crate::core::rails::Rails;
use crate::core::{Address, Admission, Caller, Contact, Nic, Ranks};

const RAILS: usize = 2;

#[derive(Default)]
struct Dialled {
    /// An address can pass to another process, which then has another socket.
    sockets: HashMap<Address, SocketAddr>,
    rings_used: usize,
}

pub(crate) struct Dialler {
    nic: Arc<Nic>,
    pub address: Address,
    /// Which of the process's adapters this is, in traces.
    pub device: u32,
    pub arena: Arc<Arena>,
    dialled: Mutex<Dialled>,
}

impl Dialler {
    pub fn new(nic: &Arc<Nic>, address: Address, near_peers: usize) -> Result<Self> {
        let device = nic.adapters_made.fetch_add(1, Ordering::Relaxed);
        let arena = Arc::new(Arena::new(near_peers)?);
        Ok(Self { nic: nic.clone(), address, device, arena, dialled: Mutex::default() })
    }

    fn is_near(&self, peer: &Contact) -> bool {
        !self.nic.behaviour.sockets_only && peer.address.ip() == self.nic.address
    }

    pub fn rails_to(&self, peer: &Contact) -> usize {
        if self.is_near(peer) { 1 } else { RAILS }
    }

    /// Hands new rails to `take`, unless the peer has been dialled before.
    pub fn dial(
        &self,
        peer: Address,
        contact: &Contact,
        ranks: Ranks,
        limit: Duration,
        take: impl FnOnce(Rails),
    ) -> Result<()> {
        let mut dialled = self.dialled.lock();
        if dialled.sockets.get(&peer) == Some(&contact.address) {
            return Ok(());
        }
        let _under_way = UnderWay::begin();
        let rings = dialled.rings_used;
        let offers = self.is_near(contact) && self.arena.rings(rings).is_some();
        dialled.rings_used += usize::from(offers);
        let offer = offers.then(|| Offer { arena: self.arena.key(), rings: rings as u32 });
        let connection = fastrand::u32(..);
        let link = |rail| {
            let mut socket = contact.dial(Caller {
                address: self.address,
                rank: ranks.own,
                connection,
                rail,
                offer,
            })?;
            let mut accepted = [0];
            if offers {
                socket.set_read_timeout(Some(limit))?;
                let answer = socket.read_exact(&mut accepted);
                answer.context("a peer of the soft NIC did not finish connecting")?;
            }
            let shortcut = Shortcut { arena: self.arena.clone(), connection: rings, dialled: true };
            Ok(Link::new(Pipe::new(socket, (accepted == [1]).then_some(shortcut))?))
        };
        let links = (0..self.rails_to(contact) as u32).map(link).collect::<Result<_>>()?;
        take(Rails::new(
            TraceEvent {
                device: self.device,
                connection,
                peer: ranks.peer,
                ..TraceEvent::default()
            },
            links,
        ));
        dialled.sockets.insert(peer, contact.address);
        Ok(())
    }
}

/// Answers a caller's offer. `own` is this adapter's arena, which it offers when it calls itself.
pub(crate) fn answer(
    Admission { mut socket, caller }: Admission,
    own: &Arc<Arena>,
) -> Result<Link> {
    let Some(offer) = caller.offer else { return Ok(Link::new(Pipe::new(socket, None)?)) };
    let arena = if offer.arena == own.key() {
        Some(own.clone())
    } else {
        Arena::open(offer.arena).ok().map(Arc::new)
    };
    let connection = offer.rings as usize;
    let arena = arena.filter(|arena| arena.rings(connection).is_some());
    socket.write_all(&[arena.is_some().into()])?;
    let shortcut = arena.map(|arena| Shortcut { arena, connection, dialled: false });
    Ok(Link::new(Pipe::new(socket, shortcut)?))
}
