//! The host's calls on a stream, between kernels, and the same in a graph.

use gin_api::kernel::{Arrives, KernelCall, Peer, SignalOp, Written};
use gin_api::shmem::{Flags, OnStream};
use gin_api::{Case, Fault, Result, Span, Test};

use super::signal::{OPERAND, signal_op};
use super::wait::is_late;
use super::{BOTH, case, is};
use crate::scenario::KI;

gin_api::include_kernels!("shmem/stream.cu");

const BYTES: u64 = 16 * KI + 1;
const ROUNDS: u64 = 3;

/// What tells a PE that the data of the one before has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Notice {
    /// The put's own signal.
    PutSignal,
    /// A quiet, and a signal by itself.
    Signal,
    Barrier,
}

/// One PE's part in a ring of puts.
#[derive(Clone, Copy)]
struct Ring {
    src: Span,
    dst: Span,
    flag: Flags,
    op: SignalOp,
    notice: Notice,
    nbi: bool,
}

pub fn cases() -> Vec<Case> {
    let once = |t: &mut Test, notice, op| {
        let ring = Ring { nbi: is(t, "nbi"), ..Ring::new(t, notice, op)? };
        ring.round(t, 1).and_then(|work| t.run_on_stream(work))
    };
    let replayed = |t: &mut Test, notice| {
        let ring = Ring::new(t, notice, SignalOp::Set)?;
        let rounds = (1..=ROUNDS).map(|round| ring.round(t, round)).collect::<Result<_>>()?;
        t.run_as_graph(rounds)
    };
    let cases = [
        case("stream_put", "A put follows the kernel before it, and a barrier delivers it.")
            .catches([Fault::HostPutEarly, Fault::NoopBarrier])
            .sweep("nbi", BOTH)
            .run(move |t| once(t, Notice::Barrier, SignalOp::Add)),
        case(
            "stream_put_signal",
            "A wait holds its stream until a put's signal and data have come.",
        )
        .catches([Fault::HostNoopWait])
        .sweep("nbi", BOTH)
        .sweep("set", BOTH)
        .run(move |t| once(t, Notice::PutSignal, signal_op(t))),
        case("stream_signal", "A signal that follows a quiet finds the put before it delivered.")
            .catches([Fault::SetAdds])
            .sweep("nbi", [1])
            .sweep("set", BOTH)
            .run(move |t| once(t, Notice::Signal, signal_op(t))),
        case("stream_source", "The kernel after a blocking put may overwrite its source.")
            .catches([Fault::HostPutLate])
            .run(reuse_source),
        case("stream_get", "The kernel after a get, or after its quiet, sees the data.")
            .catches([Fault::DropTail])
            .sweep("nbi", BOTH)
            .run(get),
        case("graph_put_signal", "A graph's put and wait do the same at each launch.")
            .catches([Fault::ReplayNoWait])
            .run(move |t| replayed(t, Notice::PutSignal)),
        case("graph_barrier", "A graph's put and barrier do the same at each launch.")
            .catches([Fault::IdleReplay])
            .run(move |t| replayed(t, Notice::Barrier)),
        case("graph_kernel", "A kernel in a graph communicates at each launch.")
            .catches([Fault::IdleReplay])
            .run(kernel_in_graph),
    ];
    cases.into_iter().map(|case| case.rules([30]).with_chaos()).collect()
}

fn src_and_dst(t: &mut Test) -> Result<(Span, Span)> {
    Ok((t.symmetric("src", BYTES)?, t.symmetric("dst", BYTES)?))
}

fn queue(t: &mut Test, work: &mut OnStream, kernel: impl KernelCall) -> Result<()> {
    let mut k = t.shmem_script()?;
    k.kernel(kernel);
    work.kernel(k);
    Ok(())
}

impl Ring {
    fn new(t: &mut Test, notice: Notice, op: SignalOp) -> Result<Self> {
        // An update on a stream carries the flag's value, so an addition must start from 0.
        let start = if op == SignalOp::Set { 5 } else { 0 };
        let ((src, dst), flag) = (src_and_dst(t)?, t.flags(1, start, OPERAND)?);
        Ok(Self { src, dst, flag, op, notice, nbi: false })
    }

    /// A kernel writes the source, the host puts it, and a kernel checks what has come.
    fn round(self, t: &mut Test, round: u64) -> Result<OnStream> {
        let (Self { src, dst, flag, op, notice, nbi }, mut work) = (self, OnStream::default());
        queue(t, &mut work, FillSpan { late: is_late(t), span: Written(src, round) })?;
        work.nbi(nbi);
        match notice {
            Notice::PutSignal => work.put_signal(t.next(), dst, src, flag, op),
            Notice::Signal | Notice::Barrier => work.put(t.next(), dst, src),
        }
        if notice == Notice::Signal {
            work.quiet();
            work.signal(t.next(), flag, op);
        }
        if notice == Notice::Barrier {
            work.barrier()
        } else {
            work.wait(flag)
        }
        queue(t, &mut work, CheckSpan { span: Arrives(dst, src.of(t.prev()).round(round)) })?;
        Ok(work)
    }
}

fn reuse_source(t: &mut Test) -> Result<()> {
    let ((src, dst), mut work) = (src_and_dst(t)?, OnStream::default());
    work.put(t.next(), dst, src);
    queue(t, &mut work, FillSpan { late: false, span: Written(src, 1) })?;
    work.expect_afterwards(dst, src.of(t.prev()));
    t.run_on_stream(work)
}

fn get(t: &mut Test) -> Result<()> {
    let ((src, dst), mut work) = (src_and_dst(t)?, OnStream::default());
    work.nbi(is(t, "nbi")).get(t.next(), dst, src);
    if is(t, "nbi") {
        work.quiet();
    }
    queue(t, &mut work, CheckSpan { span: Arrives(dst, src.of(t.next())) })?;
    t.run_on_stream(work)
}

fn kernel_in_graph(t: &mut Test) -> Result<()> {
    let ((src, dst), flag) = (src_and_dst(t)?, t.flags(1, 0, 0)?);
    let of_round = |round| {
        let (dst, next) = (Arrives(dst, src.of(t.prev()).round(round)), Peer(t.next()));
        let (flag, mut work) = (Flags { value: round, ..flag }, OnStream::default());
        queue(t, &mut work, Exchange { src: Written(src, round), dst, flag, next }).map(|()| work)
    };
    let rounds = (1..=ROUNDS).map(of_round).collect::<Result<_>>()?;
    t.run_as_graph(rounds)
}
