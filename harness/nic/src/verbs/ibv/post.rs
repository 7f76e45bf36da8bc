//! Posting linked lists of work requests and of receives.

use std::ffi::c_int;

use crate::core::{Data, Location, Receive};

use crate::verbs::boundary::status;
use crate::verbs::error::{CallError, CallResult, invalid, require, unimplemented};
use crate::verbs::hca::Hca;
use crate::verbs::ibv::qp::Qp;
use crate::verbs::ibv::request::{Head, Operation, Request, entries, inline, spans};
use crate::verbs::ibv::srq::Srq;
use crate::verbs::sys::*;

/// Opcodes that the headers of a build may not have yet.
const FLUSH: ibv_wr_opcode = 14;
const ATOMIC_WRITE: ibv_wr_opcode = 15;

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
    let code = status(name, |hca| {
        // SAFETY: the caller's promise.
        while let Some(request) = unsafe { item.as_ref() } {
            item = post(hca, request)?;
        }
        Ok(())
    });
    if code != 0 {
        // SAFETY: the caller's promise.
        unsafe { bad.write(item) };
    }
    code
}

/// # Safety
/// The request's list must be valid.
unsafe fn receive_of(request: &ibv_recv_wr, most_entries: u32) -> CallResult<Receive> {
    // SAFETY: the caller's promise.
    let entries = unsafe { entries(request.sg_list, request.num_sge.into(), most_entries) }?;
    Ok(Receive { id: request.wr_id, into: spans(entries) })
}

/// # Safety
/// As the verb requires.
pub unsafe extern "C" fn post_recv(
    qp: &Qp,
    first: *mut ibv_recv_wr,
    bad: *mut *mut ibv_recv_wr,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        post_each("ibv_post_recv", first, bad, |_, request| {
            let number = qp.pair.number;
            require!(qp.created.srq.is_null(), "queue pair {number:#x} has a shared receive queue");
            let receive = receive_of(request, qp.created.cap.max_recv_sge)?;
            qp.pair.post_receive(receive).map_err(|error| qp.refusal(error))?;
            Ok(request.next)
        })
    }
}

/// # Safety
/// As the verb requires.
pub unsafe extern "C" fn post_srq_recv(
    srq: &Srq,
    first: *mut ibv_recv_wr,
    bad: *mut *mut ibv_recv_wr,
) -> c_int {
    let full = |error| {
        let why = format!("shared receive queue {:#x}: {error}", srq.number());
        CallError::Misuse(libc::ENOMEM, why)
    };
    // SAFETY: the caller's promise.
    unsafe {
        post_each("ibv_post_srq_recv", first, bad, |_, request| {
            srq.receives.post(receive_of(request, srq.granted.max_sge)?).map_err(full)?;
            Ok(request.next)
        })
    }
}

/// # Safety
/// As the verb requires.
pub unsafe extern "C" fn post_send(
    qp: &Qp,
    first: *mut ibv_send_wr,
    bad: *mut *mut ibv_send_wr,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        post_each("ibv_post_send", first, bad, |hca, given| {
            qp.post(hca, request_of(given, qp.created.cap)?)?;
            Ok(given.next)
        })
    }
}

/// # Safety
/// The request's list must be valid, and its data readable if it is inline.
unsafe fn request_of(given: &ibv_send_wr, cap: ibv_qp_cap) -> CallResult<Request> {
    // SAFETY: the caller's promise.
    let entries = unsafe { entries(given.sg_list, given.num_sge.into(), cap.max_send_sge) }?;
    let head = Head { id: given.wr_id, flags: given.send_flags, operation: operation_of(given)? };
    if head.flags & IBV_SEND_INLINE == 0 || entries.is_empty() {
        return Ok(Request { head, data: Data::Gather(spans(entries)) });
    }
    head.operation.check_inline()?;
    let part = |it: &ibv_sge| ibv_data_buf { addr: it.addr as *mut _, length: it.length as usize };
    // SAFETY: the caller's promise.
    Ok(Request { head, data: unsafe { inline(entries.iter().map(part), cap.max_inline_data) }? })
}

fn operation_of(given: &ibv_send_wr) -> CallResult<Operation> {
    // SAFETY: the unions hold only numbers, and each opcode uses its own part.
    let (immediate, rdma, atomic) =
        unsafe { (Some(given.__bindgen_anon_1.imm_data), given.wr.rdma, given.wr.atomic) };
    let remote = Location { key: rdma.rkey, address: rdma.remote_addr };
    let cell = Location { key: atomic.rkey, address: atomic.remote_addr };
    Ok(match given.opcode {
        IBV_WR_RDMA_WRITE => Operation::Write { to: remote, immediate: None },
        IBV_WR_RDMA_WRITE_WITH_IMM => Operation::Write { to: remote, immediate },
        IBV_WR_SEND => Operation::Send { immediate: None },
        IBV_WR_SEND_WITH_IMM => Operation::Send { immediate },
        IBV_WR_RDMA_READ => Operation::Read { from: remote },
        IBV_WR_ATOMIC_FETCH_AND_ADD => Operation::fetch_add(cell, atomic.compare_add),
        IBV_WR_ATOMIC_CMP_AND_SWP => Operation::compare_swap(cell, atomic.compare_add, atomic.swap),
        other @ (IBV_WR_LOCAL_INV | IBV_WR_BIND_MW | IBV_WR_SEND_WITH_INV | IBV_WR_DRIVER1
        | FLUSH | ATOMIC_WRITE) => {
            return Err(unimplemented(format!("opcode {other}")));
        }
        other => return Err(invalid(format!("a reliable queue pair has no opcode {other}"))),
    })
}
