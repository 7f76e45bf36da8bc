//! A queue pair, as the calls on it see it.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_uint, c_void};
use std::mem::offset_of;
use std::sync::Arc;

use crate::core::{Domain, PostError, QueuePair};
use parking_lot::Mutex;

use crate::verbs::error::{CallError, CallResult};
use crate::verbs::hca::Hca;
use crate::verbs::ibv::context::Subject;
use crate::verbs::ibv::request::{Batch, Request};
use crate::verbs::ibv::section::Section;
use crate::verbs::sys::*;

/// Its first three members are an `ibv_qp_ex`. They are declared here, because a program may know
/// more builders than the headers of this build do.
#[repr(C)]
pub struct Qp {
    /// Only its `state` and `qp_num` change, under the lock of `attributes`.
    pub(super) raw: UnsafeCell<ibv_qp>,
    pub(super) labels: UnsafeCell<Labels>,
    pub(super) builders: Builders,
    pub pair: Arc<QueuePair>,
    /// With what was granted.
    pub created: ibv_qp_init_attr,
    /// Whether the program has asked for the builders.
    pub(super) is_extended: bool,
    pub(super) attributes: Mutex<ibv_qp_attr>,
    pub(super) batch: Section<Batch>,
    pub(super) subject: Subject,
    /// While it holds these, its domain and its other queues cannot be destroyed.
    pub(super) _domain: Arc<Domain>,
    pub(super) _queues: Vec<Arc<()>>,
}

/// The program sets them before it calls a builder.
#[derive(Default)]
#[repr(C)]
pub struct Labels {
    comp_mask: u64,
    pub wr_id: u64,
    pub wr_flags: c_uint,
}

/// A function that looks at no argument after the first.
type Bare = extern "C" fn(&Qp);

/// The functions `ibv_wr_*`.
#[repr(C)]
pub struct Builders {
    pub atomic_cmp_swp: extern "C" fn(&Qp, u32, u64, u64, u64),
    pub atomic_fetch_add: extern "C" fn(&Qp, u32, u64, u64),
    pub bind_mw: Bare,
    pub local_inv: Bare,
    pub rdma_read: extern "C" fn(&Qp, u32, u64),
    pub rdma_write: extern "C" fn(&Qp, u32, u64),
    pub rdma_write_imm: extern "C" fn(&Qp, u32, u64, u32),
    pub send: Bare,
    pub send_imm: extern "C" fn(&Qp, u32),
    pub send_inv: Bare,
    pub send_tso: Bare,
    pub set_ud_addr: Bare,
    pub set_xrc_srqn: Bare,
    pub set_inline_data: unsafe extern "C" fn(&Qp, *mut c_void, usize),
    pub set_inline_data_list: unsafe extern "C" fn(&Qp, usize, *const ibv_data_buf),
    pub set_sge: extern "C" fn(&Qp, u32, u64, u32),
    pub set_sge_list: unsafe extern "C" fn(&Qp, usize, *const ibv_sge),
    pub start: Bare,
    pub complete: extern "C" fn(&Qp) -> c_int,
    pub abort: Bare,
    pub atomic_write: Bare,
    pub flush: Bare,
}

const _: () = assert!(offset_of!(Qp, builders.abort) == offset_of!(ibv_qp_ex, wr_abort));

impl Qp {
    pub fn refusal(&self, error: PostError) -> CallError {
        let code = if matches!(error, PostError::Full(_)) { libc::ENOMEM } else { libc::EINVAL };
        CallError::Misuse(code, format!("queue pair {:#x}: {error}", self.pair.number))
    }

    pub fn post(&self, hca: &Hca, request: Request) -> CallResult {
        let work = request.into_work(hca, self.pair.number, self.created.sq_sig_all != 0);
        hca.adapter.post(&self.pair, work).map(drop).map_err(|error| self.refusal(error))
    }
}

/// Null if it was not made with `send_ops_flags`.
pub extern "C" fn qp_to_qp_ex(qp: &Qp) -> Option<&Qp> {
    qp.is_extended.then_some(qp)
}

/// The answer 0 promises no order within a message.
pub extern "C" fn query_qp_data_in_order(_: &Qp) -> c_int {
    0
}
