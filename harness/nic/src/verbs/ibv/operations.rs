//! An open device's two tables of functions, which the header's inline functions call.

use std::ffi::c_int;

use crate::verbs::ibv::{cq, device, domain, poll, port, post, qp_create, srq};
use crate::verbs::refusals::{Answer, aloud, refusing};
use crate::verbs::sys::*;

/// An entry of a table, from a function that has the adapter's own types in place of C's.
macro_rules! entry {
    ($function:expr) => {
        // SAFETY: each object of the adapter starts with the struct that C passes, and the tests
        // call every entry through the header's declaration.
        unsafe { std::mem::transmute($function as *const ()) }
    };
}

macro_rules! missing {
    ($name:ident, $answer:ident) => {
        entry!(refusing!(aloud, $name, $answer))
    };
}

/// The entries that are left null have not been called by any header for many years.
#[expect(clippy::missing_transmute_annotations)]
pub fn original() -> ibv_context_ops {
    ibv_context_ops {
        _compat_query_device: entry!(device::query_device),
        _compat_query_port: entry!(port::query_port),
        poll_cq: entry!(poll::poll_cq),
        req_notify_cq: entry!(cq::req_notify_cq),
        post_send: entry!(post::post_send),
        post_recv: entry!(post::post_recv),
        post_srq_recv: entry!(post::post_srq_recv),
        alloc_mw: missing!(ibv_alloc_mw, Null),
        bind_mw: missing!(ibv_bind_mw, Code),
        dealloc_mw: missing!(ibv_dealloc_mw, Code),
        ..Default::default()
    }
}

/// This table grows with rdma-core's releases, and `sz` tells a newer program where it ends. Without
/// `query_port`, the header clears its struct, however long, and calls the exported function.
#[expect(clippy::missing_transmute_annotations)]
pub fn extended() -> verbs_context {
    verbs_context {
        sz: size_of::<verbs_context>(),
        query_device_ex: entry!(device::query_device_ex),
        alloc_td: entry!(domain::alloc_td),
        dealloc_td: entry!(domain::dealloc_td),
        alloc_parent_domain: entry!(domain::alloc_parent_domain),
        create_cq_ex: entry!(cq::create_cq_ex),
        create_srq_ex: entry!(srq::create_srq_ex),
        create_qp_ex: entry!(qp_create::create_qp_ex),
        post_srq_ops: Some(post_srq_ops),
        advise_mr: missing!(ibv_advise_mr, Code),
        alloc_dm: missing!(ibv_alloc_dm, Null),
        alloc_null_mr: missing!(ibv_alloc_null_mr, Null),
        attach_counters_point_flow: missing!(ibv_attach_counters_point_flow, Code),
        close_xrcd: missing!(ibv_close_xrcd, Code),
        create_counters: missing!(ibv_create_counters, Null),
        create_flow_action_esp: missing!(ibv_create_flow_action_esp, Null),
        create_rwq_ind_table: missing!(ibv_create_rwq_ind_table, Null),
        create_wq: missing!(ibv_create_wq, Null),
        destroy_counters: missing!(ibv_destroy_counters, Code),
        destroy_flow_action: missing!(ibv_destroy_flow_action, Code),
        destroy_rwq_ind_table: missing!(ibv_destroy_rwq_ind_table, Code),
        destroy_wq: missing!(ibv_destroy_wq, Code),
        free_dm: missing!(ibv_free_dm, Code),
        get_srq_num: missing!(ibv_get_srq_num, Code),
        ibv_create_flow: missing!(ibv_create_flow, Null),
        ibv_destroy_flow: missing!(ibv_destroy_flow, Code),
        modify_cq: missing!(ibv_modify_cq, Code),
        modify_flow_action_esp: missing!(ibv_modify_flow_action_esp, Code),
        modify_qp_rate_limit: missing!(ibv_modify_qp_rate_limit, Code),
        modify_wq: missing!(ibv_modify_wq, Code),
        open_qp: missing!(ibv_open_qp, Null),
        open_xrcd: missing!(ibv_open_xrcd, Null),
        query_rt_values: missing!(ibv_query_rt_values_ex, Code),
        read_counters: missing!(ibv_read_counters, Code),
        reg_dm_mr: missing!(ibv_reg_dm_mr, Null),
        ..Default::default()
    }
}

unsafe extern "C" fn post_srq_ops(
    _: *mut ibv_srq,
    first: *mut ibv_ops_wr,
    bad: *mut *mut ibv_ops_wr,
) -> c_int {
    // SAFETY: the verb requires room for the request that has failed.
    unsafe { bad.write(first) };
    aloud("ibv_post_srq_ops", Answer::Code) as c_int
}
