//! Completion queues.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use crate::core::{Completion, CompletionQueue, Failure, Refused, Work};
use anyhow::anyhow;

use crate::verbs::boundary::{create, destroy, entry, status};
use crate::verbs::error::{CallError, require, unimplemented, unused};
use crate::verbs::hca::LOG_MAX_COMPLETIONS;
use crate::verbs::ibv::context::{Context, Subject};
use crate::verbs::sys::*;

#[repr(C)]
pub struct Cq {
    raw: ibv_cq,
    pub queue: Arc<CompletionQueue>,
    /// Its queue pairs hold this.
    pub users: Arc<()>,
    subject: Subject,
}

pub extern "C" fn create_cq(context: &Context, entries: c_int, cq_context: *mut c_void) -> *mut Cq {
    let cq = create("ibv_create_cq", |hca| {
        require!(
            (1..1 << LOG_MAX_COMPLETIONS).contains(&entries),
            "{entries} entries are out of range"
        );
        // As ConnectX does, which programs may unknowingly depend on.
        let cqe = (entries as u32 + 1).next_power_of_two() as c_int - 1;
        let subject = context.subject();
        let raise = subject.alarm(IBV_EVENT_CQ_ERR);
        let on_overflow = Box::new(move || {
            let overflow = anyhow!("its queue of {cqe} entries has overflowed");
            hca.nic().report(Refused::Completion, overflow);
            raise();
        });
        let raw = ibv_cq {
            context: context.as_raw(),
            cq_context,
            cqe,
            handle: hca.new_number(),
            ..Default::default()
        };
        Ok(Cq {
            raw,
            queue: CompletionQueue::new(cqe as usize, on_overflow),
            users: Arc::default(),
            subject,
        })
    });
    // SAFETY: it is null, or has just been made.
    unsafe { cq.as_ref() }.inspect(|cq| cq.subject.set_handle(*cq));
    cq
}

/// # Safety
/// As for [`destroy`].
pub unsafe extern "C" fn destroy_cq(cq: *mut Cq) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        destroy("ibv_destroy_cq", cq, |_, cq| unused(&cq.users).map(|()| cq.subject.retire()))
    }
}

pub extern "C" fn req_notify_cq(_: *mut ibv_cq, _: c_int) -> c_int {
    status("ibv_req_notify_cq", |_| Err(unimplemented("completion events; poll instead")))
}

/// # Safety
/// `cq` must be a live queue, and `out` must have room for `most` completions.
pub unsafe extern "C" fn poll_cq(cq: *mut ibv_cq, most: c_int, out: *mut ibv_wc) -> c_int {
    // SAFETY: the caller's promise.
    let queue = &unsafe { &*cq.cast::<Cq>() }.queue;
    let polled = entry("ibv_poll_cq", |hca| {
        if queue.is_empty() {
            // The engine may need this very CPU to make the completion.
            if !hca.nic().behaviour.spin {
                std::thread::yield_now();
            }
            return Ok(0);
        }
        let taken = (0..most.max(0) as usize).map_while(|index| Some((index, queue.poll()?)));
        // SAFETY: the caller's promise.
        let count = taken.map(|(index, it)| unsafe { out.add(index).write(wc_of(&it)) }).count();
        if count == 0 && queue.has_overflowed() {
            Err(CallError::Quiet(libc::EOVERFLOW))
        } else {
            Ok(count)
        }
    });
    polled.map_or_else(|code| -code, |count| count as c_int)
}

fn wc_of(completion: &Completion) -> ibv_wc {
    let status = match completion.failure {
        None => IBV_WC_SUCCESS,
        Some(Failure::LocalLength) => IBV_WC_LOC_LEN_ERR,
        Some(Failure::LocalOperation) => IBV_WC_LOC_QP_OP_ERR,
        Some(Failure::LocalProtection) => IBV_WC_LOC_PROT_ERR,
        Some(Failure::Flushed) => IBV_WC_WR_FLUSH_ERR,
        Some(Failure::RemoteInvalidRequest) => IBV_WC_REM_INV_REQ_ERR,
        Some(Failure::RemoteAccess) => IBV_WC_REM_ACCESS_ERR,
        Some(Failure::RemoteOperation) => IBV_WC_REM_OP_ERR,
        Some(Failure::RetryExceeded) => IBV_WC_RETRY_EXC_ERR,
        Some(Failure::ReceiverNotReady) => IBV_WC_RNR_RETRY_EXC_ERR,
    };
    let opcode = match completion.work {
        Work::Write => IBV_WC_RDMA_WRITE,
        Work::Send | Work::Other => IBV_WC_SEND,
        Work::Read => IBV_WC_RDMA_READ,
        Work::FetchAdd => IBV_WC_FETCH_ADD,
        Work::CompareSwap => IBV_WC_COMP_SWAP,
        Work::Receive => IBV_WC_RECV,
        Work::ReceiveOfWrite => IBV_WC_RECV_RDMA_WITH_IMM,
    };
    let (wr_id, qp_num, byte_len) = (completion.id, completion.pair, completion.bytes as u32);
    let wc_flags = completion.immediate.map_or(0, |_| IBV_WC_WITH_IMM);
    let mut wc = ibv_wc { wr_id, status, opcode, byte_len, qp_num, wc_flags, ..Default::default() };
    wc.__bindgen_anon_1.imm_data = completion.immediate.unwrap_or(0);
    wc
}
