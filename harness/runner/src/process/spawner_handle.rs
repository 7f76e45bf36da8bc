//! A spawner as its supervisor holds it.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::Result;
use gin_worker::protocol;

use crate::process::child::{forward, spawn_connected};
use crate::process::orders::{GroupId, Notice, Order};
use crate::process::spawner::SPAWNER_ARGUMENT;

/// A spawner reads at all times, so only a frozen one lets its socket fill.
const WRITE_PATIENCE: Duration = Duration::from_secs(10);
const END_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct SpawnerHandle {
    process: Child,
    socket: UnixStream,
    /// `None` says that it has died.
    pub notices: Receiver<Option<(GroupId, Notice)>>,
}

impl SpawnerHandle {
    pub fn start() -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(SPAWNER_ARGUMENT).stdout(Stdio::null());
        let (process, socket) = spawn_connected(command)?;
        socket.set_write_timeout(Some(WRITE_PATIENCE))?;
        let (sender, notices) = mpsc::channel();
        forward(&socket, sender, |notice| notice)?;
        Ok(Self { process, socket, notices })
    }

    pub fn tell(&self, group: GroupId, order: &Order) {
        if protocol::send(&self.socket, &(group, order)).is_err() {
            // Its reader then reports it as dead.
            let _ = self.socket.shutdown(Shutdown::Both);
        }
    }

    /// Has it kill its workers and end. Its last notices can still be written.
    pub fn dismiss(&self) {
        // It fails only if the spawner has already gone.
        let _ = self.socket.shutdown(Shutdown::Write);
    }

    /// Also waits for that. One that is frozen, or that waits for a stuck worker, is killed, and
    /// its workers die with it.
    pub fn end(&mut self) {
        self.dismiss();
        let start = Instant::now();
        while matches!(self.process.try_wait(), Ok(None)) && start.elapsed() < END_PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
        let _ = self.process.kill();
    }
}
