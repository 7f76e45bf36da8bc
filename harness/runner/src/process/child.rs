//! A child process that talks over a socket.

use std::io::BufReader;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::Sender;
use std::thread;

use anyhow::{Context, Result};
use gin_worker::protocol;
use serde::de::DeserializeOwned;

/// Starts `command` in a process group of its own, with a socket to it as its standard input.
pub(crate) fn spawn_connected(mut command: Command) -> Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    let child = command.stdin(Stdio::from(OwnedFd::from(theirs))).process_group(0).spawn();
    Ok((child.with_context(|| format!("cannot start {}", command.get_program().display()))?, ours))
}

/// Passes each message from `socket` through `wrap` into `to`, and then `None`.
pub(crate) fn forward<T: DeserializeOwned, E: Send + 'static>(
    socket: &UnixStream,
    to: Sender<E>,
    wrap: impl Fn(Option<T>) -> E + Send + 'static,
) -> Result<()> {
    let mut reader = BufReader::new(socket.try_clone()?);
    thread::spawn(move || {
        while let Ok(Some(message)) = protocol::receive(&mut reader) {
            let _ = to.send(wrap(Some(message)));
        }
        let _ = to.send(wrap(None));
    });
    Ok(())
}
