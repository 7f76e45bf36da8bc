//! Making connections, and admitting only those that present the job's token.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags};
use serde::{Deserialize, Serialize};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::core::arena::ArenaKey;
use crate::core::pipe::is_transient;
use crate::core::{Address, Nic, Token, Unreachable};

const DIAL_TIMEOUT: Duration = Duration::from_secs(20);
/// Past this many callers that have not identified themselves, the oldest is dropped.
const MAX_STRANGERS: usize = 256;

/// The first bytes on a connection: the token, and then a [`Caller`].
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Hello {
    token: Token,
    address: U32,
    rank: U32,
    connection: U32,
    rail: U32,
    arena_process: U32,
    arena_descriptor: U32,
    /// 0 if there is no offer.
    arena_cookie: U64,
    rings: U32,
}

/// A caller that has yet to present the token.
struct Stranger {
    socket: TcpStream,
    hello: Hello,
    /// How many bytes of `hello` have come.
    filled: usize,
}

/// What a caller says of itself after the token.
#[derive(Clone, Copy, Debug, Default)]
pub struct Caller {
    pub address: Address,
    pub rank: u32,
    pub connection: u32,
    pub rail: u32,
    pub offer: Option<Offer>,
}

/// Shared memory that a caller offers in place of the socket.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offer {
    pub arena: ArenaKey,
    /// Which of the arena's pairs of rings is for this connection.
    pub rings: u32,
}

impl Hello {
    fn new(token: Token, caller: Caller) -> Self {
        let Offer { arena, rings } = caller.offer.unwrap_or_default();
        Self {
            token,
            address: caller.address.into(),
            rank: caller.rank.into(),
            connection: caller.connection.into(),
            rail: caller.rail.into(),
            arena_process: arena.process.into(),
            arena_descriptor: arena.descriptor.into(),
            arena_cookie: arena.cookie.into(),
            rings: rings.into(),
        }
    }

    fn caller(&self) -> Caller {
        let arena = ArenaKey {
            process: self.arena_process.get(),
            descriptor: self.arena_descriptor.get(),
            cookie: self.arena_cookie.get(),
        };
        Caller {
            address: self.address.get(),
            rank: self.rank.get(),
            connection: self.connection.get(),
            rail: self.rail.get(),
            offer: (arena.cookie != 0).then_some(Offer { arena, rings: self.rings.get() }),
        }
    }
}

/// A non-blocking connection whose caller presented the token.
pub struct Admission {
    pub socket: TcpStream,
    pub caller: Caller,
}

/// What a peer has to be told in order to call a listener.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Contact {
    pub address: SocketAddr,
    pub token: Token,
}

pub struct Listener {
    nic: Arc<Nic>,
    socket: TcpListener,
    address: SocketAddr,
    strangers: VecDeque<Stranger>,
}

impl Listener {
    pub fn new(nic: &Arc<Nic>) -> Result<Self> {
        let socket = TcpListener::bind((nic.address, 0))
            .with_context(|| format!("the soft NIC cannot listen on {}", nic.address))?;
        socket.set_nonblocking(true)?;
        let address = socket.local_addr()?;
        Ok(Self { nic: nic.clone(), socket, address, strangers: VecDeque::new() })
    }

    /// Another handle on the same socket.
    pub(crate) fn duplicate(&self) -> Result<Self> {
        let (nic, socket) = (self.nic.clone(), self.socket.try_clone()?);
        Ok(Self { nic, socket, address: self.address, strangers: VecDeque::new() })
    }

    pub fn nic(&self) -> &Arc<Nic> {
        &self.nic
    }

    pub fn contact(&self) -> Contact {
        Contact { address: self.address, token: self.nic.token }
    }

    /// The sockets that become readable when a caller has come or has sent something.
    pub(crate) fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        let strangers = self.strangers.iter().map(|it| PollFd::new(&it.socket, PollFlags::IN));
        strangers.chain([PollFd::new(&self.socket, PollFlags::IN)])
    }

    /// The next caller that has presented the token, if there is one. Never blocks.
    pub fn admit(&mut self) -> Result<Option<Admission>> {
        for _ in 0..MAX_STRANGERS {
            let Ok((socket, _)) = self.socket.accept() else { break };
            socket.set_nonblocking(true)?;
            self.strangers.push_back(Stranger { socket, hello: Hello::new_zeroed(), filled: 0 });
        }
        for _ in 0..self.strangers.len() {
            let Some(mut stranger) = self.strangers.pop_front() else { break };
            match stranger.socket.read(&mut stranger.hello.as_mut_bytes()[stranger.filled..]) {
                Ok(count @ 1..) => stranger.filled += count,
                Err(error) if is_transient(&error) => {}
                _ => continue,
            }
            if stranger.filled < size_of::<Hello>() {
                self.strangers.push_back(stranger);
            } else if same_token(&stranger.hello.token, &self.nic.token) {
                let caller = stranger.hello.caller();
                return Ok(Some(Admission { socket: stranger.socket, caller }));
            }
        }
        self.strangers.drain(..self.strangers.len().saturating_sub(MAX_STRANGERS));
        Ok(None)
    }
}

/// Looks at every byte, so that the time taken says nothing about the token.
fn same_token(given: &Token, token: &Token) -> bool {
    given.iter().zip(token).fold(0, |difference, (a, b)| difference | (a ^ b)) == 0
}

impl Contact {
    pub fn dial(&self, caller: Caller) -> Result<TcpStream> {
        let address = self.address;
        let mut socket = TcpStream::connect_timeout(&address, DIAL_TIMEOUT)
            .map_err(|error| Unreachable::error(address, error))?;
        socket.set_nodelay(true)?;
        socket.write_all(Hello::new(self.token, caller).as_bytes())?;
        Ok(socket)
    }
}
