//! Posting work requests and receives.

use std::ffi::c_int;

use crate::core::{
    Atomic, Change, Data, Failure, Location, PostError, Reason, Receive, Refused, Span, Verb,
    WorkRequest,
};

use crate::verbs::boundary::status;
use crate::verbs::error::{CallError, CallResult, require, unimplemented};
use crate::verbs::hca::{Hca, PORT_MESSAGE_BYTES};
use crate::verbs::ibv::qp::Qp;
use crate::verbs::sys::*;

fn refused(qp: &Qp, error: PostError) -> CallError {
    let code = if matches!(error, PostError::Full(_)) { libc::ENOMEM } else { libc::EINVAL };
    CallError::Misuse(code, format!("queue pair {:#x}: {error}", qp.pair.number))
}

/// The entries that have any bytes.
///
/// # Safety
/// `list` must have `count` entries.
unsafe fn spans(list: *const ibv_sge, count: c_int, most: u32) -> CallResult<Vec<Span>> {
    require!(
        (0..=most as c_int).contains(&count),
        "{count} list entries, where the queue pair allows {most}"
    );
    // SAFETY: the caller's promise.
    let entries = (0..count as usize).map(|index| unsafe { *list.add(index) });
    let span = |it: ibv_sge| Span {
        at: Location { key: it.lkey, address: it.addr },
        bytes: it.length.into(),
    };
    Ok(entries.filter(|entry| entry.length > 0).map(span).collect())
}

/// Posts each of a linked list, and leaves the first that fails in `bad`.
///
/// # Safety
/// The list must be valid, and `bad` writable.
unsafe fn post_each<T>(
    name: &str,
    mut item: *mut T,
    bad: *mut *mut T,
    post: impl Fn(&Hca, &T) -> CallResult<*mut T>,
) -> c_int {
    status(name, |hca| {
        // SAFETY: the caller's promise.
        while let Some(request) = unsafe { item.as_ref() } {
            // SAFETY: as above.
            item = post(hca, request).inspect_err(|_| unsafe { bad.write(item) })?;
        }
        Ok(())
    })
}

/// # Safety
/// As the verb requires.
pub unsafe extern "C" fn post_recv(
    qp: *mut ibv_qp,
    first: *mut ibv_recv_wr,
    bad: *mut *mut ibv_recv_wr,
) -> c_int {
    // SAFETY: the caller's promise, here and below.
    unsafe {
        let qp = &*qp.cast::<Qp>();
        post_each("ibv_post_recv", first, bad, |_, request| {
            let into = spans(request.sg_list, request.num_sge, qp.created.cap.max_recv_sge)?;
            qp.pair
                .post_receive(Receive { id: request.wr_id, into })
                .map_err(|it| refused(qp, it))?;
            Ok(request.next)
        })
    }
}

/// # Safety
/// As the verb requires.
pub unsafe extern "C" fn post_send(
    qp: *mut ibv_qp,
    first: *mut ibv_send_wr,
    bad: *mut *mut ibv_send_wr,
) -> c_int {
    // SAFETY: the caller's promise, here and below.
    unsafe {
        let qp = &*qp.cast::<Qp>();
        post_each("ibv_post_send", first, bad, |hca, request| {
            let verb = verb_of(hca, qp, request)?;
            let work = WorkRequest {
                signalled: qp.created.sq_sig_all != 0
                    || request.send_flags & IBV_SEND_SIGNALED != 0,
                fenced: request.send_flags & IBV_SEND_FENCE != 0,
                spared: hca.spares(&verb),
                ..WorkRequest::new(request.wr_id, verb)
            };
            hca.adapter.post(&qp.pair, work).map_err(|error| refused(qp, error))?;
            Ok(request.next)
        })
    }
}

/// # Safety
/// The request's list must be valid, and its data readable if it is inline.
unsafe fn verb_of(hca: &Hca, qp: &Qp, request: &ibv_send_wr) -> CallResult<Verb> {
    let cap = qp.created.cap;
    // SAFETY: the caller's promise. The unions hold only numbers, and each opcode uses its own part.
    let (spans, immediate, rdma, atomic) = unsafe {
        let spans = spans(request.sg_list, request.num_sge, cap.max_send_sge)?;
        (spans, request.__bindgen_anon_1.imm_data, request.wr.rdma, request.wr.atomic)
    };
    let bytes: u64 = spans.iter().map(|span| span.bytes).sum();
    let queue_pair = qp.pair.number;
    // Hardware takes such a request, and fails it in its turn.
    let bad_length = |request| {
        hca.nic().report(request, Reason::Length);
        Ok(Verb::Malformed(Failure::LocalLength))
    };
    let data = |spans: Vec<Span>| {
        if request.send_flags & IBV_SEND_INLINE == 0 {
            return Ok(Data::Gather(spans));
        }
        if bytes > cap.max_inline_data.into() {
            let why = format!(
                "{bytes} inline bytes, where the queue pair allows {}",
                cap.max_inline_data
            );
            return Err(CallError::Misuse(libc::ENOMEM, why));
        }
        // SAFETY: the caller's promise.
        let read = |it: &Span| unsafe {
            std::slice::from_raw_parts(it.at.address as *const u8, it.bytes as usize)
        };
        Ok(Data::Inline(spans.iter().flat_map(read).copied().collect()))
    };
    let remote = Location { key: rdma.rkey, address: rdma.remote_addr };
    let (change, operand) = match request.opcode {
        _ if bytes > PORT_MESSAGE_BYTES.into() => {
            return bad_length(Refused::LongMessage { bytes, queue_pair });
        }
        IBV_WR_RDMA_WRITE => {
            return Ok(Verb::Write { data: data(spans)?, to: remote, immediate: None });
        }
        IBV_WR_RDMA_WRITE_WITH_IMM => {
            return Ok(Verb::Write { data: data(spans)?, to: remote, immediate: Some(immediate) });
        }
        IBV_WR_SEND => return Ok(Verb::Send { data: data(spans)?, immediate: None }),
        IBV_WR_SEND_WITH_IMM => {
            return Ok(Verb::Send { data: data(spans)?, immediate: Some(immediate) });
        }
        IBV_WR_RDMA_READ => return Ok(Verb::Read { from: remote, into: spans }),
        IBV_WR_ATOMIC_FETCH_AND_ADD => (Change::Add, atomic.compare_add),
        IBV_WR_ATOMIC_CMP_AND_SWP => (Change::SetIfEqual, atomic.swap),
        other => return Err(unimplemented(format!("opcode {other}"))),
    };
    let [Span { at, bytes: 8 }] = spans[..] else {
        return bad_length(Refused::AtomicResult { bytes, queue_pair });
    };
    let cell = Location { key: atomic.rkey, address: atomic.remote_addr };
    Ok(Verb::Atomic {
        cell,
        atomic: Atomic { change, wide: true, operand, expected: atomic.compare_add },
        into: Some(at),
    })
}
