//! The faults of NVSHMEM's host API. Those of a stream are changes to its list of calls.

use anyhow::Result;
use gin_api::Fault;
use gin_api::target::{GraphId, QUEUE_PAIRS, Session, ShmemCall, ShmemHost, TeamHandle, Transport};
use gin_kernels::abi::{Outcome, ShmemTeamShape, SignalOp};

use super::FaultyComm;
use super::device::device_defects;
use super::relay::FaultyRelay;

fn distorted(fault: Fault, calls: &[ShmemCall]) -> Vec<ShmemCall> {
    let mut calls = calls.to_vec();
    match fault {
        Fault::HostNoopWait => calls.retain(|call| !matches!(call, ShmemCall::Wait { .. })),
        Fault::NoopBarrier => calls.retain(|call| !matches!(call, ShmemCall::Barrier)),
        Fault::HostPutEarly | Fault::HostPutLate => {
            for at in 1..calls.len() {
                let passes = match calls[at - 1..=at] {
                    [ShmemCall::Kernel(_), ShmemCall::Put(..)] => fault == Fault::HostPutEarly,
                    [ShmemCall::Put(..), ShmemCall::Kernel(_)] => fault == Fault::HostPutLate,
                    _ => false,
                };
                if passes {
                    calls.swap(at - 1, at);
                }
            }
        }
        Fault::SetAdds => calls.iter_mut().for_each(|call| {
            if let ShmemCall::Put(_, Some(update)) | ShmemCall::Signal { update, .. } = call {
                update.op = SignalOp::Add;
            }
        }),
        _ => {}
    }
    calls
}

impl ShmemHost for FaultyComm {
    fn begin_session(&mut self) -> Result<Session> {
        let fault = self.fault;
        let relay = |clean| Box::new(FaultyRelay::new(clean, fault, false)) as _;
        self.clean.begin_session_with(device_defects(fault), relay)
    }

    unsafe fn run_on_stream(&mut self, calls: &[ShmemCall]) -> Result<Vec<Outcome>> {
        // SAFETY: the caller's promise, which no order of the calls breaks.
        unsafe { self.clean.run_on_stream(&distorted(self.fault, calls)) }
    }

    unsafe fn capture_graph(&mut self, calls: &[ShmemCall]) -> Result<GraphId> {
        self.launches = 0;
        // SAFETY: the caller's promise.
        unsafe { self.clean.capture_graph(calls) }
    }

    unsafe fn run_graph(&mut self, graph: GraphId, calls: &[ShmemCall]) -> Result<Vec<Outcome>> {
        self.launches += 1;
        let calls = match self.fault {
            Fault::IdleReplay if self.launches > 1 => {
                let kernels = calls.iter().filter_map(ShmemCall::kernel);
                let steps = kernels.map(|it| it.program.steps.len()).sum();
                return Ok(vec![Outcome::default(); steps]);
            }
            Fault::ReplayNoWait if self.launches > 1 => distorted(Fault::HostNoopWait, calls),
            fault => distorted(fault, calls),
        };
        // SAFETY: as in `run_on_stream`.
        unsafe { self.clean.run_graph(graph, &calls) }
    }

    // The rest only forward.

    fn transport(&self) -> Transport {
        self.clean.transport()
    }

    fn end_session(&mut self) -> Result<()> {
        self.clean.end_session()
    }

    fn split_team(&mut self, shape: ShmemTeamShape) -> Result<TeamHandle> {
        self.clean.split_team(shape)
    }

    fn queue_pairs(&mut self) -> Result<[i32; QUEUE_PAIRS]> {
        self.clean.queue_pairs()
    }
}
