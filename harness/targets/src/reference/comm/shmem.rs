//! NVSHMEM's host API on the reference. A session has a devComm of its own, whose contexts are its
//! queue pairs. A stream's calls are carried out one by one, each to its end.

use anyhow::{Context, Result};
use gin_api::shmem::{DEFAULT_QUEUE_PAIR, SignalOp};
use gin_api::target::{
    GraphId, HostSignalUpdate, HostTransfer, QUEUE_PAIRS, Session, ShmemCall, ShmemHost,
    TeamHandle, Transport,
};
use gin_api::{Backend, Connection, Resources};
use gin_kernels::abi::{Defects, Outcome, RING_WORDS, ShmemTeamShape};
use gin_nic::core::{Atomic, Change, Signal};
use gin_nic::gin::{Operation, Payload, Source};

use super::Communicator;
use crate::reference::heap::Heap;
use crate::reference::relay::{Direct, Relay};

/// A scalar put is a header, a place and a value.
const WORDS_PER_PUT: u64 = 3;

impl Communicator {
    /// Collective. `relay` gives the session's proxy its way to the NIC.
    pub fn begin_session_with(
        &mut self,
        defects: Defects,
        relay: impl FnOnce(Direct) -> Box<dyn Relay>,
    ) -> Result<Session> {
        let contexts = 1 + QUEUE_PAIRS as i32;
        let resources =
            Resources { connection: Connection::Full, contexts, ..Resources::default() };
        // The variable that limits GIN's contexts does not apply.
        let limit = self.fabric.settings.max_contexts.take();
        let made = self.add_dev_comm(&resources, relay).map(|(id, it)| (id, it.kernel_comm.comm));
        self.fabric.settings.max_contexts = limit;
        let (id, mut comm) = made?;
        comm.defects = defects;
        Ok(Session { id, heap: self.heap.insert(Heap::new(&self.fabric, id, comm)?).start() })
    }

    fn heap(&self) -> Result<&Heap> {
        self.heap.as_ref().context("no session has begun")
    }

    fn update(
        &self,
        HostSignalUpdate { signal, value, op }: HostSignalUpdate,
    ) -> Result<Operation> {
        let cell = self.heap()?.location(signal);
        Ok(match op {
            SignalOp::Add => {
                let signal = Some(Signal { cell, addend: value, strong: false });
                Operation::Put { payload: None, signal }
            }
            SignalOp::Set => {
                let atomic =
                    Atomic { change: Change::Set, wide: true, operand: value, expected: 0 };
                Operation::Atomic { cell, atomic }
            }
        })
    }

    fn carry_out(&self, call: &ShmemCall) -> Result<()> {
        let (heap, fabric) = (self.heap()?, &self.fabric);
        match *call {
            ShmemCall::Put(HostTransfer { dst, src, bytes, pe, .. }, update) => {
                let (from, to) = (Source::Region(heap.location(src)), heap.location(dst));
                let payload = (bytes > 0).then_some(Payload { from, to, bytes });
                fabric.transfer(pe as usize, Operation::Put { payload, signal: None })?;
                update.map_or(Ok(()), |it| fabric.transfer(pe as usize, self.update(it)?))
            }
            ShmemCall::Get(HostTransfer { dst, src, bytes, pe, .. }) if bytes > 0 => {
                let (from, to) = (heap.location(src), heap.location(dst));
                fabric.transfer(pe as usize, Operation::Get { from, to, bytes })?;
                fabric.endpoint.settle()
            }
            ShmemCall::Signal { update, pe } => fabric.transfer(pe as usize, self.update(update)?),
            ShmemCall::Wait { signal, at_least } => {
                let signal = heap.range(signal, 8)?;
                fabric.wait_until(|| {
                    let mut word = [0; 8];
                    // SAFETY: `range` has found the word in the heap.
                    let read = unsafe { fabric.device.read(signal, &mut word) };
                    // A broken device fails the next call too.
                    read.is_err() || u64::from_le_bytes(word) >= at_least
                });
                fabric.endpoint.settle()
            }
            ShmemCall::Barrier => {
                fabric.job.barrier();
                Ok(())
            }
            ShmemCall::Get(_) | ShmemCall::Quiet | ShmemCall::Kernel(_) => Ok(()),
        }
    }
}

impl ShmemHost for Communicator {
    fn transport(&self) -> Transport {
        Transport { backend: Backend::PROXY, local_pes: 1, queue_depth: RING_WORDS / WORDS_PER_PUT }
    }

    fn begin_session(&mut self) -> Result<Session> {
        self.begin_session_with(Defects::default(), |direct| Box::new(direct))
    }

    fn end_session(&mut self) -> Result<()> {
        // The proxy stops before the heap goes.
        let heap = self.heap.take().context("no session has begun")?;
        self.remove_dev_comm(heap.dev_comm).map(drop)
    }

    fn split_team(&mut self, shape: ShmemTeamShape) -> Result<TeamHandle> {
        self.heap.as_mut().context("no session has begun")?.add_team(&self.fabric, shape)
    }

    fn queue_pairs(&mut self) -> Result<[i32; QUEUE_PAIRS]> {
        Ok(std::array::from_fn(|index| DEFAULT_QUEUE_PAIR + 1 + index as i32))
    }

    unsafe fn run_on_stream(&mut self, calls: &[ShmemCall]) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        for call in calls {
            match call.kernel() {
                // SAFETY: the caller's promise.
                Some(launch) => outcomes.extend(unsafe { self.run(launch) }?),
                None => self.carry_out(call)?,
            }
        }
        Ok(outcomes)
    }

    // Every launch of a graph names its calls again, so a capture has nothing to keep.
    unsafe fn capture_graph(&mut self, _: &[ShmemCall]) -> Result<GraphId> {
        Ok(0)
    }

    unsafe fn run_graph(&mut self, _: GraphId, calls: &[ShmemCall]) -> Result<Vec<Outcome>> {
        // SAFETY: the caller's promise.
        unsafe { self.run_on_stream(calls) }
    }
}
