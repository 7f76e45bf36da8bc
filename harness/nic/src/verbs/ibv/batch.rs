//! Posting with the extended calls, `ibv_wr_*`.
//!
//! Between `ibv_wr_start` and `ibv_wr_complete`, a *builder* begins each request and a *setter* gives
//! it its data. Neither returns anything, so a mistake waits for the end, and then nothing is posted.

use std::ffi::{c_int, c_void};

use crate::core::{Data, Location};

use crate::verbs::boundary::status;
use crate::verbs::error::{CallResult, invalid, require, unimplemented};
use crate::verbs::ibv::qp::{Builders, Qp};
use crate::verbs::ibv::request::{Batch, Head, Operation, Request, entries, inline, spans};
use crate::verbs::sys::*;

/// The `send_ops_flags` of the builders that work.
pub const OPERATIONS: u32 = IBV_QP_EX_WITH_RDMA_WRITE
    | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM
    | IBV_QP_EX_WITH_SEND
    | IBV_QP_EX_WITH_SEND_WITH_IMM
    | IBV_QP_EX_WITH_RDMA_READ
    | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP
    | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;

const NO_DATA: &str = "a request has not been given its data";

macro_rules! missing {
    ($name:ident) => {{
        extern "C" fn refuse(qp: &Qp) {
            step(stringify!($name), qp, |_| Err(unimplemented(stringify!($name))));
        }
        refuse
    }};
}

pub const BUILDERS: Builders = Builders {
    atomic_cmp_swp,
    atomic_fetch_add,
    bind_mw: missing!(ibv_wr_bind_mw),
    local_inv: missing!(ibv_wr_local_inv),
    rdma_read,
    rdma_write,
    rdma_write_imm,
    send,
    send_imm,
    send_inv: missing!(ibv_wr_send_inv),
    send_tso: missing!(ibv_wr_send_tso),
    set_ud_addr: missing!(ibv_wr_set_ud_addr),
    set_xrc_srqn: missing!(ibv_wr_set_xrc_srqn),
    set_inline_data,
    set_inline_data_list,
    set_sge,
    set_sge_list,
    start,
    complete,
    abort,
    atomic_write: missing!(ibv_wr_atomic_write),
    flush: missing!(ibv_wr_flush),
};

extern "C" fn start(qp: &Qp) {
    status("ibv_wr_start", |_| qp.batch.enter(|| Ok(Batch::default())));
}

extern "C" fn abort(qp: &Qp) {
    status("ibv_wr_abort", |_| qp.batch.leave(|_| Ok(())));
}

extern "C" fn complete(qp: &Qp) -> c_int {
    status("ibv_wr_complete", |hca| {
        qp.batch.leave(|Batch { requests, head, error }| {
            error.map_or(Ok(()), Err)?;
            require!(head.is_none(), "{NO_DATA}");
            qp.pair.admits(requests.len() as u64).map_err(|error| qp.refusal(error))?;
            requests.into_iter().try_for_each(|request| qp.post(hca, request))
        })
    })
}

/// Runs a builder or a setter, unless the batch has already failed.
fn step(name: &str, qp: &Qp, work: impl FnOnce(&mut Batch) -> CallResult) {
    status(name, |_| {
        qp.batch.with(|batch| {
            if batch.error.is_none() {
                batch.error = work(batch).err();
            }
            Ok(())
        })
    });
}

fn build(name: &str, qp: &Qp, operation: Operation) {
    step(name, qp, |batch| {
        require!(batch.head.is_none(), "{NO_DATA}");
        // SAFETY: only the thread that is within the batch uses them.
        let labels = unsafe { &*qp.labels.get() };
        batch.head = Some(Head { id: labels.wr_id, flags: labels.wr_flags, operation });
        Ok(())
    });
}

fn set(name: &str, qp: &Qp, data: impl FnOnce() -> CallResult<Data>) {
    step(name, qp, |batch| {
        let head = batch.head.take();
        let head = head.ok_or_else(|| invalid(format!("{name} follows no builder")))?;
        let data = data()?;
        if matches!(data, Data::Inline(_)) {
            head.operation.check_inline()?;
        }
        batch.requests.push(Request { head, data });
        Ok(())
    });
}

extern "C" fn atomic_cmp_swp(qp: &Qp, key: u32, address: u64, expected: u64, new: u64) {
    let operation = Operation::compare_swap(Location { key, address }, expected, new);
    build("ibv_wr_atomic_cmp_swp", qp, operation);
}

extern "C" fn atomic_fetch_add(qp: &Qp, key: u32, address: u64, addend: u64) {
    build("ibv_wr_atomic_fetch_add", qp, Operation::fetch_add(Location { key, address }, addend));
}

extern "C" fn rdma_read(qp: &Qp, key: u32, address: u64) {
    build("ibv_wr_rdma_read", qp, Operation::Read { from: Location { key, address } });
}

extern "C" fn rdma_write(qp: &Qp, key: u32, address: u64) {
    let to = Location { key, address };
    build("ibv_wr_rdma_write", qp, Operation::Write { to, immediate: None });
}

extern "C" fn rdma_write_imm(qp: &Qp, key: u32, address: u64, immediate: u32) {
    let to = Location { key, address };
    build("ibv_wr_rdma_write_imm", qp, Operation::Write { to, immediate: Some(immediate) });
}

extern "C" fn send(qp: &Qp) {
    build("ibv_wr_send", qp, Operation::Send { immediate: None });
}

extern "C" fn send_imm(qp: &Qp, immediate: u32) {
    build("ibv_wr_send_imm", qp, Operation::Send { immediate: Some(immediate) });
}

extern "C" fn set_sge(qp: &Qp, lkey: u32, addr: u64, length: u32) {
    set("ibv_wr_set_sge", qp, || Ok(Data::Gather(spans(&[ibv_sge { addr, length, lkey }]))));
}

unsafe extern "C" fn set_sge_list(qp: &Qp, count: usize, list: *const ibv_sge) {
    let most = qp.created.cap.max_send_sge;
    // SAFETY: the verb requires that many entries.
    let gather = || unsafe { entries(list, count as i64, most) }.map(spans).map(Data::Gather);
    set("ibv_wr_set_sge_list", qp, gather);
}

unsafe extern "C" fn set_inline_data(qp: &Qp, addr: *mut c_void, length: usize) {
    let (parts, most) = ([ibv_data_buf { addr, length }], qp.created.cap.max_inline_data);
    // SAFETY: the verb requires readable data.
    set("ibv_wr_set_inline_data", qp, || unsafe { inline(parts.into_iter(), most) });
}

unsafe extern "C" fn set_inline_data_list(qp: &Qp, count: usize, list: *const ibv_data_buf) {
    // SAFETY: the verb requires that many parts, all readable.
    set("ibv_wr_set_inline_data_list", qp, || unsafe {
        inline((0..count).map(|index| *list.add(index)), qp.created.cap.max_inline_data)
    });
}
