//! Opening a device, which hands the program the functions of its data path, and closing it.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::Arc;

use crate::verbs::boundary::{destroy, entry};
use crate::verbs::events::Events;
use crate::verbs::handles;
use crate::verbs::ibv::context::Context;
use crate::verbs::ibv::cq::COMPLETION_VECTORS;
use crate::verbs::ibv::operations;
use crate::verbs::sys::*;

/// In `abi_compat`, it tells the header that the extended table lies before the context.
const IS_EXTENDED: *mut c_void = std::ptr::without_provenance_mut(usize::MAX);
const TABLE_WORDS: usize = offset_of!(verbs_context, context) / size_of::<usize>();

/// A `verbs_context`. The program's handle points to its last member.
#[repr(C)]
pub struct Opened {
    extended_table: [usize; TABLE_WORDS],
    context: Context,
    /// Stands for the kernel's device, as a descriptor that programs may duplicate or close on exec.
    _commands: File,
}

pub extern "C" fn open_device(device: *mut ibv_device) -> *mut Context {
    let open = |_| {
        let events = Arc::new(Events::new()?);
        let commands = File::open("/dev/null").map_err(anyhow::Error::from)?;
        let raw = ibv_context {
            device,
            ops: operations::original(),
            cmd_fd: commands.as_raw_fd(),
            async_fd: events.descriptor(),
            num_comp_vectors: COMPLETION_VECTORS as c_int,
            abi_compat: IS_EXTENDED,
            ..Default::default()
        };
        // SAFETY: the struct starts with that many pointers and numbers of their size.
        let extended_table = unsafe { std::mem::transmute_copy(&operations::extended()) };
        let opened =
            Opened { extended_table, context: Context { raw, events }, _commands: commands };
        Ok(handles::publish_at(opened, offset_of!(Opened, context)).cast())
    };
    entry("ibv_open_device", open).unwrap_or(null_mut())
}

/// # Safety
/// As for [`destroy`].
pub unsafe extern "C" fn close_device(context: *mut Context) -> c_int {
    // SAFETY: the caller's promise. The pointer is only looked up.
    unsafe { destroy("ibv_close_device", context.cast::<Opened>(), |_, _| Ok(())) }
}
