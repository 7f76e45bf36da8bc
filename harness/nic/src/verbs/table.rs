//! Which function answers to each name of `exports.map`.

use std::ffi::c_int;

use crate::verbs::boundary::set_errno;
use crate::verbs::ibv::{context, cq, device, dma_buf, memory, open, port, qp, qp_state};
use crate::verbs::mlx5::devx;

/// For optional features that callers probe for.
extern "C" fn decline() -> c_int {
    set_errno(libc::EOPNOTSUPP);
    libc::EOPNOTSUPP
}

/// 0 if there is none.
pub fn function(name: &str) -> usize {
    let function = match name {
        "ibv_get_device_list" => device::get_device_list as *const (),
        "ibv_free_device_list" => device::free_device_list as _,
        "ibv_get_device_name" => device::get_device_name as _,
        "ibv_get_device_guid" => device::get_device_guid as _,
        "ibv_get_device_index" => device::get_device_index as _,
        "ibv_query_device" => device::query_device as _,
        "ibv_query_port" => port::query_port as _,
        "ibv_query_gid" => port::query_gid as _,
        "_ibv_query_gid_ex" => port::query_gid_ex as _,
        "_ibv_query_gid_table" => port::query_gid_table as _,
        "ibv_query_gid_type" => port::query_gid_type as _,
        "ibv_query_pkey" => port::query_pkey as _,
        "ibv_get_pkey_index" => port::get_pkey_index as _,
        "ibv_open_device" | "mlx5dv_open_device" => open::open_device as _,
        "ibv_close_device" => open::close_device as _,
        "ibv_get_async_event" => context::get_async_event as _,
        "ibv_event_type_str" => context::event_type_str as _,
        "ibv_ack_async_event" => context::ack_async_event as _,
        "ibv_fork_init" | "ibv_ack_cq_events" => context::succeed as _,
        // The answer 0 promises no order within a message.
        "ibv_query_qp_data_in_order" => context::succeed as _,
        "ibv_alloc_pd" => memory::alloc_pd as _,
        "ibv_dealloc_pd" => memory::dealloc_pd as _,
        "ibv_reg_mr" => memory::reg_mr as _,
        "ibv_reg_mr_iova" | "ibv_reg_mr_iova2" => memory::reg_mr_iova as _,
        "ibv_reg_dmabuf_mr" => dma_buf::reg_dmabuf_mr as _,
        "mlx5dv_reg_dmabuf_mr" => dma_buf::reg_direct_dmabuf_mr as _,
        "ibv_dereg_mr" => memory::dereg_mr as _,
        "ibv_create_cq" => cq::create_cq as _,
        "ibv_destroy_cq" => cq::destroy_cq as _,
        "ibv_create_qp" => qp::create_qp as _,
        "ibv_modify_qp" => qp_state::modify_qp as _,
        "ibv_query_qp" => qp_state::query_qp as _,
        "ibv_destroy_qp" => qp::destroy_qp as _,
        "ibv_query_ece" | "ibv_set_ece" => decline as _,
        "mlx5dv_is_supported" => devx::is_supported as _,
        "mlx5dv_query_device" => devx::query_device as _,
        "mlx5dv_init_obj" => devx::init_obj as _,
        "mlx5dv_get_data_direct_sysfs_path" => devx::get_data_direct_sysfs_path as _,
        "mlx5dv_devx_general_cmd" => devx::general_cmd as _,
        "mlx5dv_devx_obj_create" => devx::obj_create as _,
        "mlx5dv_devx_obj_modify" => devx::obj_modify as _,
        "mlx5dv_devx_obj_query" => devx::obj_query as _,
        "mlx5dv_devx_obj_destroy" => devx::obj_destroy as _,
        "mlx5dv_devx_query_eqn" => devx::query_eqn as _,
        "mlx5dv_devx_umem_reg" => devx::umem_reg as _,
        "mlx5dv_devx_umem_reg_ex" => devx::umem_reg_ex as _,
        "mlx5dv_devx_umem_dereg" => devx::umem_dereg as _,
        "mlx5dv_devx_alloc_uar" => devx::alloc_uar as _,
        "mlx5dv_devx_free_uar" => devx::free_uar as _,
        "mlx5dv_devx_create_event_channel" => devx::create_event_channel as _,
        "mlx5dv_devx_destroy_event_channel" => devx::destroy_event_channel as _,
        "mlx5dv_devx_subscribe_devx_event" => devx::subscribe as _,
        "mlx5dv_devx_get_event" => devx::get_event as _,
        _ => std::ptr::null(),
    };
    function as usize
}
