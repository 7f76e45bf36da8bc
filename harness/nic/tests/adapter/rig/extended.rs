//! What the header's inline functions do to reach the extended calls.

use std::ffi::c_int;
use std::mem::offset_of;

use gin_nic::verbs::sys::*;

use super::pair::{Cq, Qp};
use super::{Rig, call};

impl Rig {
    pub fn extended(&self) -> &verbs_context {
        // SAFETY: the device is open, and says that the table lies before it.
        let table: &verbs_context = unsafe {
            assert_eq!((*self.context).abi_compat as usize, usize::MAX);
            &*self.context.byte_sub(offset_of!(verbs_context, context)).cast()
        };
        assert_eq!(table.sz, size_of::<verbs_context>());
        table
    }

    pub fn try_cq_ex(&self, change: impl FnOnce(&mut ibv_cq_init_attr_ex)) -> Result<Cq, c_int> {
        let wc_flags = IBV_WC_STANDARD_FLAGS.into();
        let mut init = ibv_cq_init_attr_ex { cqe: 16, wc_flags, ..Default::default() };
        change(&mut init);
        // SAFETY: the device is open.
        let cq = unsafe { self.extended().create_cq_ex.unwrap()(self.context, &mut init) };
        self.keep(cq.cast(), "ibv_destroy_cq").map(Cq)
    }

    /// What makes a reliable queue pair with builders, and with new completion queues.
    pub fn init_ex(&self) -> ibv_qp_init_attr_ex {
        let cap = ibv_qp_cap {
            max_send_wr: 8,
            max_recv_wr: 8,
            max_send_sge: 2,
            max_recv_sge: 2,
            max_inline_data: 64,
        };
        ibv_qp_init_attr_ex {
            send_cq: self.try_cq(16).unwrap().0,
            recv_cq: self.try_cq(16).unwrap().0,
            cap,
            qp_type: IBV_QPT_RC,
            pd: self.pd,
            comp_mask: IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
            // Those from a write to a fetch-and-add.
            send_ops_flags: u64::from(IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD) * 2 - 1,
            ..Default::default()
        }
    }

    /// Takes what a function that was given `init` has just returned.
    pub fn keep_qp(&self, raw: *mut ibv_qp, init: &ibv_qp_init_attr_ex) -> Result<Qp, c_int> {
        // SAFETY: it has just been made.
        let number = unsafe { (*self.keep(raw, "ibv_destroy_qp")?).qp_num };
        Ok(Qp { raw, number, sent: Cq(init.send_cq), received: Cq(init.recv_cq), cap: init.cap })
    }

    pub fn try_qp_ex(&self, change: impl FnOnce(&mut ibv_qp_init_attr_ex)) -> Result<Qp, c_int> {
        let mut init = self.init_ex();
        change(&mut init);
        // SAFETY: the rig keeps the domain and the completion queues.
        let raw = unsafe { self.extended().create_qp_ex.unwrap()(self.context, &mut init) };
        self.keep_qp(raw, &init)
    }
}

impl Qp {
    pub fn builders(self) -> *mut ibv_qp_ex {
        // SAFETY: the rig keeps the queue pair.
        unsafe { call!(ibv_qp_to_qp_ex(self.raw)) }
    }
}

/// Calls a function that an extended queue or queue pair holds, as the header does.
macro_rules! method {
    ($object:ident.$name:ident($($argument:expr),*)) => {
        (*$object).$name.unwrap()($object $(, $argument)*)
    };
}
pub(crate) use method;
