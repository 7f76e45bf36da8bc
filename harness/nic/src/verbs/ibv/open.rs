//! Opening a device, which hands the program the functions of its data path, and closing it.

use std::ffi::c_int;
use std::sync::Arc;

use crate::verbs::boundary::{create, destroy};
use crate::verbs::events::Events;
use crate::verbs::ibv::context::Context;
use crate::verbs::ibv::{cq, post};
use crate::verbs::sys::*;

/// With a null `abi_compat`, the header's inline functions keep to the original verbs.
pub extern "C" fn open_device(device: *mut ibv_device) -> *mut Context {
    create("ibv_open_device", |_| {
        let events = Arc::new(Events::new()?);
        let ops = ibv_context_ops {
            poll_cq: Some(cq::poll_cq),
            req_notify_cq: Some(cq::req_notify_cq),
            post_send: Some(post::post_send),
            post_recv: Some(post::post_recv),
            ..Default::default()
        };
        let async_fd = events.descriptor();
        let raw = ibv_context {
            device,
            ops,
            cmd_fd: -1,
            async_fd,
            num_comp_vectors: 1,
            ..Default::default()
        };
        Ok(Context { raw, events })
    })
}

/// # Safety
/// As for [`destroy`].
pub unsafe extern "C" fn close_device(context: *mut Context) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { destroy("ibv_close_device", context, |_, _| Ok(())) }
}
