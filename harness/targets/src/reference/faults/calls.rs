//! The faults of the calls on a stream. Each is a change to the list of calls.

use gin_api::Fault;
use gin_api::target::stream_call::{DataType, HostPut, Operation, StreamCall};

/// How many puts in a row keep their data under [`Fault::HostShortQueue`].
const QUEUE_DEPTH: usize = 256;

pub(super) fn peers_of_puts(calls: &[StreamCall]) -> impl Iterator<Item = i32> {
    calls.iter().filter_map(|call| match &call.operation {
        Operation::Put(put) => Some(put.signal.peer),
        _ => None,
    })
}

pub(super) fn distorted(fault: Fault, calls: &[StreamCall]) -> Vec<StreamCall> {
    let is_put = |call: &StreamCall| matches!(call.operation, Operation::Put(_));
    let is_kernel = |call: &StreamCall| call.kernel().is_some();
    let mut calls = calls.to_vec();
    match fault {
        Fault::HostPutEarly => swap_neighbours(&mut calls, is_kernel, is_put),
        Fault::HostPutLate => swap_neighbours(&mut calls, is_put, is_kernel),
        Fault::HostReversed => {
            calls.chunk_by_mut(|a, b| is_put(a) && is_put(b)).for_each(<[_]>::reverse)
        }
        Fault::HostShortQueue => {
            let runs = calls.chunk_by_mut(|a, b| is_put(a) && is_put(b));
            for call in runs.flat_map(|run| run.iter_mut().skip(QUEUE_DEPTH)) {
                if let Operation::Put(put) = &mut call.operation {
                    put.count = 0;
                }
            }
        }
        Fault::HostNoopWait => calls.retain(|call| !matches!(call.operation, Operation::Wait(_))),
        Fault::HostSilentEmpty => {
            calls.retain(|call| !matches!(call.operation, Operation::Put(HostPut { count: 0, .. })))
        }
        _ => calls.iter_mut().for_each(|call| misread(fault, &mut call.operation)),
    }
    calls
}

/// Looks past the start and the end of a group.
fn swap_neighbours(
    calls: &mut Vec<StreamCall>,
    first: impl Fn(&StreamCall) -> bool,
    second: impl Fn(&StreamCall) -> bool,
) {
    calls.retain(|call| !matches!(call.operation, Operation::GroupStart | Operation::GroupEnd));
    for at in 1..calls.len() {
        if first(&calls[at - 1]) && second(&calls[at]) {
            calls.swap(at - 1, at);
        }
    }
}

fn misread(fault: Fault, operation: &mut Operation) {
    match (fault, operation) {
        (Fault::HostCountsBytes, Operation::Put(put)) => put.data_type = DataType::INT8,
        (Fault::HostFirstWait, Operation::Wait(waits)) => waits.truncate(1),
        (Fault::HostSharedSignal, Operation::Wait(waits)) => {
            waits.iter_mut().for_each(|wait| (wait.index, wait.context) = (0, 0));
        }
        (
            Fault::HostSharedSignal,
            Operation::Put(HostPut { signal, .. }) | Operation::Signal(signal, _),
        ) => (signal.index, signal.context) = (0, 0),
        _ => {}
    }
}
