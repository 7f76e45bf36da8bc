//! Making connections, and admitting only those that present the job's token.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags};
use serde::{Deserialize, Serialize};

use crate::core::pipe::is_transient;
use crate::core::{Address, Nic, Token};

const DIAL_TIMEOUT: Duration = Duration::from_secs(20);
/// Past this many callers that have not identified themselves, the oldest is dropped.
const MAX_STRANGERS: usize = 256;
const HELLO_BYTES: usize = size_of::<Token>() + size_of::<[u64; HELLO_WORDS]>();
const HELLO_WORDS: usize = 8;

struct Stranger {
    socket: TcpStream,
    hello: [u8; HELLO_BYTES],
    filled: usize,
}

/// What a caller says of itself after the token.
#[derive(Clone, Copy, Debug, Default)]
pub struct Caller {
    pub address: Address,
    pub rank: u32,
    pub connection: u32,
    pub rail: u32,
    /// Where its shared memory is, and which rings there are for this call. Zeros if it offers none.
    pub offer: [u64; 4],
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
            self.strangers.push_back(Stranger { socket, hello: [0; HELLO_BYTES], filled: 0 });
        }
        for _ in 0..self.strangers.len() {
            let Some(mut caller) = self.strangers.pop_front() else { break };
            match caller.socket.read(&mut caller.hello[caller.filled..]) {
                Ok(count @ 1..) => caller.filled += count,
                Err(error) if is_transient(&error) => {}
                _ => continue,
            }
            let (token, words) = caller.hello.split_at(size_of::<Token>());
            if caller.filled < HELLO_BYTES {
                self.strangers.push_back(caller);
            } else if same_token(token, &self.nic.token) {
                let [address, rank, connection, rail, offer @ ..]: [u64; HELLO_WORDS] =
                    std::array::from_fn(|i| u64::from_le_bytes(words.as_chunks().0[i]));
                let [address, rank, connection, rail] =
                    [address, rank, connection, rail].map(|word| word as u32);
                return Ok(Some(Admission {
                    socket: caller.socket,
                    caller: Caller { address, rank, connection, rail, offer },
                }));
            }
        }
        self.strangers.drain(..self.strangers.len().saturating_sub(MAX_STRANGERS));
        Ok(None)
    }
}

/// Looks at every byte, so that the time taken says nothing about the token.
fn same_token(given: &[u8], token: &Token) -> bool {
    given.iter().zip(token).fold(0, |difference, (a, b)| difference | (a ^ b)) == 0
}

/// The context of the `io::Error` with which a call to a peer failed.
#[derive(Clone, Copy, Debug)]
pub struct Unreachable {
    pub address: SocketAddr,
}

impl std::fmt::Display for Unreachable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the soft NIC cannot reach {}", self.address)
    }
}

impl Contact {
    pub fn dial(&self, caller: Caller) -> Result<TcpStream> {
        let address = self.address;
        let mut socket =
            TcpStream::connect_timeout(&address, DIAL_TIMEOUT).context(Unreachable { address })?;
        socket.set_nodelay(true)?;
        let words = [caller.address, caller.rank, caller.connection, caller.rail].map(u64::from);
        let words = words.into_iter().chain(caller.offer).flat_map(u64::to_le_bytes);
        socket.write_all(&self.token.into_iter().chain(words).collect::<Vec<_>>())?;
        Ok(socket)
    }
}
