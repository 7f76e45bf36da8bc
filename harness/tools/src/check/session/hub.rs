//! `check`'s end of the links: the clock, and a connection from each library in the program.

use std::io::{ErrorKind, Write};
use std::os::unix::net::{UnixListener, UnixStream};

use anyhow::{Context, Result};
use gin_nic::gate::Order;
use gin_preload::check::clock::Clock;
use gin_preload::check::event::{Event, What};
use gin_preload::check::frames::{self, Inbox};
use gin_preload::check::link::socket_address;
use gin_preload::shared_file::SharedFile;
use rustix::net::sockopt::socket_peercred;

struct Connection {
    process: u32,
    socket: UnixStream,
    inbox: Inbox,
    /// Orders for which the socket had no room.
    unsent: Vec<u8>,
    is_nic: bool,
    is_closed: bool,
}

pub struct Hub {
    file: SharedFile,
    pub(super) clock: Clock,
    listener: UnixListener,
    connections: Vec<Connection>,
}

impl Hub {
    pub fn new() -> Result<Self> {
        let file = SharedFile::in_memory("gin-tests-clock")?;
        let listener = UnixListener::bind_addr(&socket_address(&file.path())?);
        let listener = listener.context("cannot listen for the program's events")?;
        listener.set_nonblocking(true)?;
        Ok(Self { clock: Clock::open(&file.path())?, file, listener, connections: Vec::new() })
    }

    /// The value for [`gin_preload::check::link::VARIABLE`].
    pub fn address(&self) -> String {
        self.file.path().display().to_string()
    }

    /// Adds all that has been sent so far.
    pub(super) fn drain(&mut self, into: &mut Vec<Event>) -> Result<()> {
        self.admit()?;
        for connection in &mut self.connections {
            connection.drain(into)?;
        }
        let closed: Vec<_> = self.connections.extract_if(.., |it| it.is_closed).collect();
        // Another process may share a connection that was made before a fork, but never the NIC's.
        for Connection { process, .. } in closed.into_iter().filter(|it| it.is_nic) {
            into.push(Event { process, epoch: self.clock.advance(), what: What::Ended });
        }
        Ok(())
    }

    fn admit(&mut self) -> Result<()> {
        loop {
            let socket = match self.listener.accept() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                accepted => accepted?.0,
            };
            let caller = socket_peercred(&socket)?;
            // The socket has no file, and so no permissions.
            if caller.uid == rustix::process::geteuid() {
                socket.set_nonblocking(true)?;
                let (inbox, unsent, is_nic, is_closed) = Default::default();
                let process = caller.pid.as_raw_pid() as u32;
                self.connections.push(Connection {
                    process,
                    socket,
                    inbox,
                    unsent,
                    is_nic,
                    is_closed,
                });
            }
        }
    }

    /// Keeps `order` for the next [`Hub::send`].
    pub(super) fn order(&mut self, process: u32, order: Order) -> Result<()> {
        let nic = self.connections.iter_mut().find(|it| it.is_nic && it.process == process);
        nic.map_or(Ok(()), |nic| frames::append(&order, &mut nic.unsent))
    }

    pub(super) fn send(&mut self) {
        for Connection { socket, unsent, .. } in &mut self.connections {
            // What does not fit goes next time, and a process that has gone shows in `drain`.
            let sent = if unsent.is_empty() { 0 } else { socket.write(unsent).unwrap_or(0) };
            unsent.drain(..sent);
        }
    }
}

impl Connection {
    fn drain(&mut self, into: &mut Vec<Event>) -> Result<()> {
        while !self.is_closed {
            match self.inbox.fill(&self.socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == ErrorKind::ConnectionReset => self.is_closed = true,
                count => self.is_closed = count? == 0,
            }
        }
        for (epoch, what) in
            self.inbox.take().context("the program has damaged its link to check")?
        {
            self.is_nic |= matches!(what, What::Nic(_));
            into.push(Event { process: self.process, epoch, what });
        }
        Ok(())
    }
}
