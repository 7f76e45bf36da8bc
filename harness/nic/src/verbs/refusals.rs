//! The exported functions that the adapter does not implement, and how each of them fails.

use std::ffi::c_int;

/// How a function's manual page says that it fails. All of them also set `errno`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Null,
    /// The error's number.
    Code,
    NegatedCode,
    MinusOne,
    /// It returns `void`.
    Nothing,
    /// It returns words, which callers print without looking.
    Text,
}

/// Stands for a function of any signature: C lets it ignore its arguments, and each answer fits the
/// register of a `usize`.
pub type Refusing = extern "C" fn() -> usize;

pub struct Refusal {
    pub name: &'static str,
    pub answer: Answer,
    pub function: Refusing,
}

pub(crate) fn set_errno(code: c_int) {
    // SAFETY: each thread has its own.
    unsafe { *libc::__errno_location() = code };
}

/// Tells the user, and fails.
pub(crate) fn aloud(name: &str, answer: Answer) -> usize {
    crate::core::say(&format!("the soft NIC does not implement {name}"));
    quietly(name, answer)
}

/// For an optional feature that callers probe for, and do without.
fn quietly(_name: &str, answer: Answer) -> usize {
    set_errno(libc::EOPNOTSUPP);
    match answer {
        Answer::Null | Answer::Nothing => 0,
        Answer::Code => libc::EOPNOTSUPP as usize,
        Answer::NegatedCode => -libc::EOPNOTSUPP as usize,
        Answer::MinusOne => usize::MAX,
        Answer::Text => c"unknown".as_ptr() as usize,
    }
}

/// A [`Refusing`] function of that name.
macro_rules! refusing {
    ($refuse:path, $name:ident, $answer:ident) => {{
        extern "C" fn refuse() -> usize {
            $refuse(stringify!($name), $crate::verbs::refusals::Answer::$answer)
        }
        refuse as $crate::verbs::refusals::Refusing
    }};
}
#[cfg(rdma_core)]
pub(crate) use refusing;

macro_rules! refusals {
    ($($answer:ident, $refuse:ident: $($name:ident)+;)+) => {
        &[$($(Refusal {
            name: stringify!($name),
            answer: Answer::$answer,
            function: refusing!($refuse, $name, $answer),
        },)+)+]
    };
}

/// Those that take no handle fail only where the real library is not installed.
pub static REFUSALS: &[Refusal] = refusals! {
    Code, quietly:
        _ibv_query_comp_cntr_caps ibv_query_ece ibv_set_ece;
    Text, aloud:
        ibv_node_type_str ibv_port_state_str ibv_wc_status_str;
    NegatedCode, aloud:
        ibv_resolve_eth_l2_from_gid mlx5dv_qp_cancel_posted_send_wrs;
    MinusOne, aloud:
        ibv_dm_export_dmabuf_fd ibv_init_ah_from_wc ibv_rate_to_mbps ibv_rate_to_mult
        mlx5dv_devx_uar_export_dmabuf_fd mlx5dv_vfio_get_events_fd;
    // For the two of rates, 0 is `IBV_RATE_MAX`, their answer to a rate that they do not know.
    Null, aloud:
        mbps_to_ibv_rate mult_to_ibv_rate mlx5dv_create_flow
        __mlx5dv_create_flow ibv_alloc_dmah ibv_create_ah_from_wc ibv_create_comp_cntr
        ibv_import_device ibv_import_dm ibv_import_mr ibv_import_pd mlx5dv_alloc_dm mlx5dv_alloc_var
        mlx5dv_create_flow_action_esp mlx5dv_create_flow_action_modify_header
        mlx5dv_create_flow_action_packet_reformat mlx5dv_create_flow_matcher mlx5dv_create_mkey
        mlx5dv_create_steering_anchor mlx5dv_create_wq mlx5dv_crypto_login_create mlx5dv_dek_create
        mlx5dv_devx_alloc_msi_vector mlx5dv_devx_create_cmd_comp mlx5dv_devx_create_eq
        mlx5dv_devx_obj_import mlx5dv_devx_umem_import mlx5dv_dm_map_op_addr
        mlx5dv_dr_action_create_aso mlx5dv_dr_action_create_default_miss
        mlx5dv_dr_action_create_dest_array mlx5dv_dr_action_create_dest_devx_tir
        mlx5dv_dr_action_create_dest_ib_port mlx5dv_dr_action_create_dest_ibv_qp
        mlx5dv_dr_action_create_dest_root_table mlx5dv_dr_action_create_dest_table
        mlx5dv_dr_action_create_dest_vport mlx5dv_dr_action_create_drop
        mlx5dv_dr_action_create_flow_counter mlx5dv_dr_action_create_flow_meter
        mlx5dv_dr_action_create_flow_sampler mlx5dv_dr_action_create_modify_header
        mlx5dv_dr_action_create_packet_reformat mlx5dv_dr_action_create_pop_vlan
        mlx5dv_dr_action_create_push_vlan mlx5dv_dr_action_create_tag mlx5dv_dr_domain_create
        mlx5dv_dr_matcher_create mlx5dv_dr_rule_create mlx5dv_dr_table_create
        mlx5dv_get_vfio_device_list mlx5dv_pp_alloc mlx5dv_qp_ex_from_ibv_qp_ex
        mlx5dv_sched_leaf_create mlx5dv_sched_node_create mlx5dv_var_import;
    Code, aloud:
        _mlx5dv_mkey_check _mlx5dv_query_port ibv_attach_mcast ibv_dealloc_dmah
        ibv_destroy_comp_cntr ibv_detach_mcast ibv_inc_comp_cntr ibv_inc_err_comp_cntr
        ibv_qp_attach_comp_cntr ibv_read_comp_cntr ibv_read_err_comp_cntr ibv_set_comp_cntr
        ibv_set_err_comp_cntr mlx5dv_crypto_login mlx5dv_crypto_login_destroy
        mlx5dv_crypto_login_query mlx5dv_crypto_login_query_state mlx5dv_crypto_logout
        mlx5dv_dci_stream_id_reset mlx5dv_dek_destroy mlx5dv_dek_query mlx5dv_destroy_flow_matcher
        mlx5dv_destroy_mkey mlx5dv_destroy_steering_anchor mlx5dv_devx_cq_modify
        mlx5dv_devx_cq_query mlx5dv_devx_destroy_eq mlx5dv_devx_free_msi_vector
        mlx5dv_devx_get_async_cmd_comp mlx5dv_devx_ind_tbl_modify mlx5dv_devx_ind_tbl_query
        mlx5dv_devx_obj_export mlx5dv_devx_obj_query_async mlx5dv_devx_qp_modify
        mlx5dv_devx_qp_query mlx5dv_devx_srq_modify mlx5dv_devx_srq_query
        mlx5dv_devx_subscribe_devx_event_fd mlx5dv_devx_umem_export mlx5dv_devx_wq_modify
        mlx5dv_devx_wq_query mlx5dv_dr_action_destroy mlx5dv_dr_action_modify_aso
        mlx5dv_dr_action_modify_flow_meter mlx5dv_dr_aso_other_domain_link
        mlx5dv_dr_aso_other_domain_unlink mlx5dv_dr_domain_destroy mlx5dv_dr_domain_sync
        mlx5dv_dr_matcher_destroy mlx5dv_dr_matcher_set_layout mlx5dv_dr_rule_destroy
        mlx5dv_dr_table_destroy mlx5dv_dump_dr_domain mlx5dv_dump_dr_matcher mlx5dv_dump_dr_rule
        mlx5dv_dump_dr_table mlx5dv_get_clock_info mlx5dv_map_ah_to_qp mlx5dv_modify_qp_lag_port
        mlx5dv_modify_qp_sched_elem mlx5dv_modify_qp_udp_sport mlx5dv_query_qp_lag_port
        mlx5dv_reserved_qpn_alloc mlx5dv_reserved_qpn_dealloc mlx5dv_sched_leaf_destroy
        mlx5dv_sched_leaf_modify mlx5dv_sched_node_destroy mlx5dv_sched_node_modify
        mlx5dv_set_context_attr mlx5dv_var_export mlx5dv_vfio_process_events;
    Nothing, aloud:
        _mlx5dv_get_export_sizes ibv_unimport_dm ibv_unimport_mr ibv_unimport_pd
        mlx5dv_devx_destroy_cmd_comp mlx5dv_devx_obj_unimport mlx5dv_devx_umem_unimport
        mlx5dv_dr_domain_allow_duplicate_rules mlx5dv_dr_domain_set_reclaim_device_memory
        mlx5dv_free_var mlx5dv_pp_free mlx5dv_var_unimport;
};

pub fn function(name: &str) -> Option<Refusing> {
    REFUSALS.iter().find(|refusal| refusal.name == name).map(|refusal| refusal.function)
}
