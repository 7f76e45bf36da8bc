//! A library's line to `check`, for the events of the host.

use std::io::Write;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use parking_lot::Mutex;

use crate::check::clock::Clock;
use crate::check::event::What;
use crate::check::frames;

/// Holds the path of the job's [`Clock`]. It is set only under `check`.
pub const VARIABLE: &str = "GIN_TESTS_CHECK";

/// Where the `check` listens whose clock is at `path`. The socket has no file to leave behind.
pub fn socket_address(path: &Path) -> Result<SocketAddr> {
    Ok(SocketAddr::from_abstract_name(format!("gin-tests-check{}", path.display()))?)
}

pub struct Link {
    path: PathBuf,
    clock: Clock,
    connection: Mutex<Option<Connection>>,
}

struct Connection {
    /// Who made it. A child of a fork makes its own, since `check` knows a process by its socket.
    process: u32,
    socket: Arc<UnixStream>,
}

impl Link {
    /// `None` unless the program runs under `check`.
    pub fn inherited() -> Option<&'static Self> {
        static LINK: OnceLock<Option<Link>> = OnceLock::new();
        let open = || std::env::var_os(VARIABLE).map(|path| or_abort(Self::open(path.into())));
        LINK.get_or_init(open).as_ref()
    }

    pub fn open(path: PathBuf) -> Result<Self> {
        Ok(Self { clock: Clock::open(&path)?, path, connection: Mutex::default() })
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Sends `what` in an epoch of its own. `check` can read it by the time this returns.
    pub fn send(&self, what: What) {
        or_abort(self.try_send(&what));
    }

    fn try_send(&self, what: &What) -> Result<()> {
        let mut connection = self.connection.lock();
        let socket = self.connected(&mut connection)?;
        let mut frame = Vec::new();
        frames::append(&(self.clock.advance(), what), &mut frame)?;
        Ok((&*socket).write_all(&frame)?)
    }

    /// On which the orders for the NIC come.
    pub(crate) fn socket(&self) -> Result<Arc<UnixStream>> {
        self.connected(&mut self.connection.lock())
    }

    fn connected(&self, connection: &mut Option<Connection>) -> Result<Arc<UnixStream>> {
        let process = std::process::id();
        if let Some(own) = connection.as_ref().filter(|it| it.process == process) {
            return Ok(own.socket.clone());
        }
        let socket = Arc::new(UnixStream::connect_addr(&socket_address(&self.path)?)?);
        *connection = Some(Connection { process, socket: socket.clone() });
        Ok(socket)
    }
}

/// Ends the process on an error. Without `check` it would go unwatched, or wait for ever.
pub(crate) fn or_abort<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| {
        gin_nic::core::say(&format!("cannot reach gin-tests check: {error:#}"));
        std::process::abort()
    })
}
