//! Messages between supervisors, over MPI and without ever blocking.

use std::collections::HashSet;

use anyhow::{Context, Result};
use mpi::environment::Universe;
use mpi::request::{Request, StaticScope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, Equivalence, Source};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::process::last_words;
use crate::process::mpi_library::mpi_name;
use gin_report::exit::Exit;

/// A message that MPI may still be reading or writing.
struct Transfer {
    request: Request<'static, [u8], StaticScope>,
    /// From `Box::into_raw`. The request borrows it, and it is freed when that has ended.
    buffer: *mut [u8],
}

impl Transfer {
    /// Its bytes, if it has ended.
    fn test(self) -> Result<Box<[u8]>, Self> {
        let Self { request, buffer } = self;
        match request.test() {
            // SAFETY: this is the pointer that owns the box, and its one borrower has gone.
            Ok(_) => Ok(unsafe { Box::from_raw(buffer) }),
            Err(request) => Err(Self { request, buffer }),
        }
    }
}

pub(crate) struct MpiChannel {
    world: SimpleCommunicator,
    sending: Vec<Transfer>,
    /// With their senders, oldest first. A long message never ends if its sender is lost.
    receiving: Vec<(usize, Transfer)>,
    universe: Universe,
}

impl MpiChannel {
    pub fn join() -> Result<Self> {
        let universe = mpi::initialize().context("MPI was already initialised")?;
        Ok(Self { world: universe.world(), sending: Vec::new(), receiving: Vec::new(), universe })
    }

    pub fn rank(&self) -> usize {
        self.world.rank() as usize
    }

    pub fn ranks(&self) -> usize {
        self.world.size() as usize
    }

    pub fn send(&mut self, to: usize, message: &impl Serialize) -> Result<()> {
        let buffer = Box::into_raw(serde_json::to_vec(message)?.into_boxed_slice());
        // SAFETY: nothing writes the buffer, and only `test` frees it, after the request has ended.
        let bytes = unsafe { &*buffer };
        let request = self.world.process_at_rank(to as i32).immediate_send(StaticScope, bytes);
        self.sending.push(Transfer { request, buffer });
        Ok(())
    }

    /// A message that has come whole, and its sender.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<Option<(usize, T)>> {
        self.sending = self.sending.drain(..).filter_map(|it| it.test().err()).collect();
        // A probe looks before it makes progress, so only the second sees what has just arrived.
        let probe = || self.world.any_process().immediate_matched_probe();
        if let Some((message, status)) = probe().or_else(probe) {
            let length = status.count(u8::equivalent_datatype()) as usize;
            let buffer = Box::into_raw(vec![0u8; length].into_boxed_slice());
            // SAFETY: only the request uses the buffer, until `test` finds that it has ended.
            let request =
                message.immediate_matched_receive_into(StaticScope, unsafe { &mut *buffer });
            self.receiving.push((status.source_rank() as usize, Transfer { request, buffer }));
        }
        // One sender's messages must stay in order.
        let mut behind = HashSet::new();
        for index in 0..self.receiving.len() {
            if behind.insert(self.receiving[index].0) {
                let (rank, transfer) = self.receiving.remove(index);
                match transfer.test() {
                    Ok(bytes) => return Ok(Some((rank, serde_json::from_slice(&bytes)?))),
                    Err(transfer) => self.receiving.insert(index, (rank, transfer)),
                }
            }
        }
        Ok(None)
    }

    /// Ends MPI together with every other rank.
    pub fn leave(self) {
        self.sending.into_iter().for_each(|sending| sending.request.wait_without_status());
        std::mem::forget(self.receiving);
        drop(self.universe);
    }

    /// Has the launcher end every rank, including those that no longer answer.
    pub fn abort(&self, exit: Exit) -> ! {
        last_words::deliver();
        self.world.abort(exit.code().into())
    }

    /// Leaves without the others, some of which may be dead. The launcher ends the rest.
    pub fn abandon(self, exit: Exit) {
        // MPICH's launcher may exit 0 after a signal, unless a rank aborts the job.
        if matches!(exit, Exit::Interrupted(_)) && mpi_name().contains("MPICH") {
            self.abort(exit);
        }
        std::mem::forget(self);
    }
}
