//! Joins the NIC's gate to `check`: notices go out on the link, and a thread carries out the orders.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::{Result, ensure};
use gin_nic::gate::{Gate, Notice};
use libloading::os::unix::Library;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::check::event::What;
use crate::check::frames::Inbox;
use crate::check::link::{Link, or_abort};
use crate::check::probe::exits::CALL_AT_EXIT;

/// How often the thread looks at requests that are under way.
const REVIEW: Duration = Duration::from_micros(20);

/// The gate, and the process that steers it. A child of a fork has no such thread.
static STEERED: OnceLock<(u32, Arc<Gate>)> = OnceLock::new();

/// A gate that `check` steers from the moment that the process joins a group, as `rank`.
pub fn gate(link: &'static Link, rank: fn() -> u32) -> Arc<Gate> {
    Arc::new_cyclic(|gate: &Weak<Gate>| {
        let gate = gate.clone();
        Gate::new(move |notice| {
            if let Notice::Joined { .. } = notice
                && let Some(gate) = gate.upgrade()
                && STEERED.set((std::process::id(), gate.clone())).is_ok()
            {
                link.send(What::Rank(rank()));
                or_abort(start(link, gate));
            }
            link.send(What::Nic(notice));
        })
    })
}

fn start(link: &'static Link, gate: Arc<Gate>) -> Result<()> {
    gin_nic::core::spawn("soft-nic-gate", move || or_abort(steer(link, &gate)))?;
    // SAFETY: this library is never unloaded. The function is registered after CUDA has started, and
    // so runs while GPU memory can still be reached.
    ensure!(unsafe { libc::atexit(drain_at_exit) } == 0, "there is no room for an exit handler");
    // SAFETY: the probe's function of that name has this type.
    let call_at_exit =
        unsafe { Library::this().get::<extern "C" fn(extern "C" fn())>(CALL_AT_EXIT) };
    if let Ok(call_at_exit) = call_at_exit {
        call_at_exit(drain_at_exit);
    }
    Ok(())
}

/// A program may end without closing its communicator, while a peer still needs what is held.
extern "C" fn drain_at_exit() {
    if let Some((_, gate)) = STEERED.get().filter(|(process, _)| *process == std::process::id()) {
        gate.drain();
    }
}

/// Carries out the orders that come on `link`, until it fails.
pub fn steer(link: &Link, gate: &Gate) -> Result<()> {
    let (socket, mut inbox) = (link.socket()?, Inbox::default());
    let review = Timespec::try_from(REVIEW)?;
    let mut is_moving = false;
    loop {
        let mut interest = [PollFd::new(&socket, PollFlags::IN)];
        if rustix::io::retry_on_intr(|| poll(&mut interest, is_moving.then_some(&review)))? > 0 {
            ensure!(inbox.fill(&*socket)? > 0, "it has ended");
        }
        is_moving = gate.carry_out(&inbox.take()?);
    }
}
