//! Messages between supervisors, over MPI and without ever blocking.

use std::time::Duration;

use anyhow::{Context, Result};
use mpi::environment::Universe;
use mpi::request::{Request, StaticScope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, MatchedReceiveVec, Source};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::process::launcher::mpi_name;
use gin_report::exit::Exit;

/// How long rank 0 is given to close its report before another rank aborts the job.
const REPORT_GRACE: Duration = Duration::from_millis(500);

/// A message that MPI may still be reading.
struct Sending {
    request: Request<'static, [u8], StaticScope>,
    /// From `Box::into_raw`. The request borrows it, and it is freed when that has ended.
    buffer: *mut [u8],
}

pub(crate) struct MpiChannel {
    world: SimpleCommunicator,
    sending: Vec<Sending>,
    universe: Universe,
}

impl MpiChannel {
    pub fn join() -> Result<Self> {
        let universe = mpi::initialize().context("MPI was already initialised")?;
        Ok(Self { world: universe.world(), sending: Vec::new(), universe })
    }

    pub fn rank(&self) -> usize {
        self.world.rank() as usize
    }

    pub fn ranks(&self) -> usize {
        self.world.size() as usize
    }

    pub fn send(&mut self, to: usize, message: &impl Serialize) -> Result<()> {
        let buffer = Box::into_raw(serde_json::to_vec(message)?.into_boxed_slice());
        // SAFETY: nothing writes the buffer, and only `reap` frees it, after the request has ended.
        let bytes = unsafe { &*buffer };
        let request = self.world.process_at_rank(to as i32).immediate_send(StaticScope, bytes);
        self.sending.push(Sending { request, buffer });
        Ok(())
    }

    fn reap(&mut self) {
        for Sending { request, buffer } in std::mem::take(&mut self.sending) {
            match request.test() {
                // SAFETY: this is the pointer that owns the box, and its one borrower has gone.
                Ok(_) => drop(unsafe { Box::from_raw(buffer) }),
                Err(request) => self.sending.push(Sending { request, buffer }),
            }
        }
    }

    /// A message that has come, and its sender.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<Option<(usize, T)>> {
        self.reap();
        // A probe looks before it makes progress, so only the second sees what has just arrived.
        let probe = || self.world.any_process().immediate_matched_probe();
        let Some(matched) = probe().or_else(probe) else { return Ok(None) };
        let (bytes, status) = matched.matched_receive_vec::<u8>();
        Ok(Some((status.source_rank() as usize, serde_json::from_slice(&bytes)?)))
    }

    /// Ends MPI together with every other rank.
    pub fn leave(self) {
        self.sending.into_iter().for_each(|sending| sending.request.wait_without_status());
        drop(self.universe);
    }

    /// Leaves without the others, some of which may be dead. The launcher ends the rest.
    pub fn abandon(self, exit: Exit) {
        // MPICH's launcher may exit 0 after a signal, unless a rank aborts the job.
        if matches!(exit, Exit::Interrupted(_)) && mpi_name().contains("MPICH") {
            if self.rank() != 0 {
                std::thread::sleep(REPORT_GRACE);
            }
            self.world.abort(exit.code().into());
        }
        std::mem::forget(self);
    }
}
