//! The functions of `libmlx5`.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use crate::verbs::boundary::{create, destroy, entry, status};
use crate::verbs::dma_buf;
use crate::verbs::error::{CallResult, require, unimplemented};
use crate::verbs::events::Events;
use crate::verbs::mlx5::capabilities;
use crate::verbs::mlx5::commands::{self, Object};
use crate::verbs::mlx5::completion_ring::Subscription;
use crate::verbs::mlx5::fields::STATUS;
use crate::verbs::sys::*;

/// The firmware's status for a command that it refuses.
const BAD_PARAMETER: u64 = 3;

const COMPLETION_EVENT: u16 = 0;

type Opaque = *mut c_void;

pub extern "C" fn is_supported(_: Opaque) -> bool {
    true
}

/// It has none of the optional features.
pub extern "C" fn query_device(_: Opaque, out: &mut mlx5dv_context) -> c_int {
    (out.version, out.flags, out.comp_mask) = (0, MLX5DV_CONTEXT_FLAGS_CQE_V1.into(), 0);
    0
}

/// Hands `run` a command and its zeroed answer.
///
/// # Safety
/// Each must be as long as it is said to be.
unsafe fn exchange<T>(
    command: (*const u8, usize),
    answer: (*mut u8, usize),
    run: impl FnOnce(&[u8], &mut [u8]) -> CallResult<T>,
) -> CallResult<T> {
    // SAFETY: the caller's promise. The command is copied first, because the two may overlap.
    let (command, answer) = unsafe {
        let command = std::slice::from_raw_parts(command.0, command.1).to_vec();
        answer.0.write_bytes(0, answer.1);
        (command, std::slice::from_raw_parts_mut(answer.0, answer.1))
    };
    run(&command, answer).inspect_err(|_| STATUS.set(answer, BAD_PARAMETER))
}

/// # Safety
/// As for `exchange`.
pub unsafe extern "C" fn general_cmd(
    _: Opaque,
    command: *const u8,
    length: usize,
    answer: *mut u8,
    room: usize,
) -> c_int {
    // SAFETY: the caller's promise.
    status("mlx5dv_devx_general_cmd", |hca| unsafe {
        exchange((command, length), (answer, room), |it, out| capabilities::query(hca, it, out))
    })
}

/// # Safety
/// As for `exchange`.
pub unsafe extern "C" fn obj_create(
    _: Opaque,
    command: *const u8,
    length: usize,
    answer: *mut u8,
    room: usize,
) -> *mut Object {
    create("mlx5dv_devx_obj_create", |hca| {
        // SAFETY: the caller's promise.
        unsafe {
            exchange((command, length), (answer, room), |it, out| commands::create(hca, it, out))
        }
    })
}

/// # Safety
/// As for `exchange`.
pub unsafe extern "C" fn obj_modify(
    object: &Object,
    command: *const u8,
    length: usize,
    answer: *mut u8,
    room: usize,
) -> c_int {
    status("mlx5dv_devx_obj_modify", |hca| {
        // SAFETY: the caller's promise.
        unsafe {
            exchange((command, length), (answer, room), |it, _| commands::modify(hca, *object, it))
        }
    })
}

/// # Safety
/// As for `exchange`.
pub unsafe extern "C" fn obj_query(
    object: &Object,
    command: *const u8,
    length: usize,
    answer: *mut u8,
    room: usize,
) -> c_int {
    status("mlx5dv_devx_obj_query", |_| {
        // SAFETY: the caller's promise.
        unsafe {
            exchange((command, length), (answer, room), |it, out| commands::query(*object, it, out))
        }
    })
}

/// # Safety
/// As for [`destroy`].
pub unsafe extern "C" fn obj_destroy(object: *mut Object) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { destroy("mlx5dv_devx_obj_destroy", object, |hca, it| commands::destroy(hca, *it)) }
}

/// # Safety
/// The memory must stay mapped until it is deregistered.
pub unsafe extern "C" fn umem_reg(_: Opaque, start: u64, bytes: u64) -> *mut mlx5dv_devx_umem {
    create("mlx5dv_devx_umem_reg", |hca| {
        Ok(mlx5dv_devx_umem { umem_id: commands::add_umem(hca, start, bytes)? })
    })
}

/// # Safety
/// As for [`umem_reg`]. The struct must have the fields that its `comp_mask` names.
pub unsafe extern "C" fn umem_reg_ex(
    _: Opaque,
    given: *const mlx5dv_devx_umem_in,
) -> *mut mlx5dv_devx_umem {
    create("mlx5dv_devx_umem_reg_ex", |hca| {
        // SAFETY: the caller's promise.
        let (address, bytes, mask) =
            unsafe { ((*given).addr as u64, (*given).size as u64, (*given).comp_mask) };
        require!(mask & !u64::from(MLX5DV_UMEM_MASK_DMABUF) == 0, "comp_mask is {mask:#x}");
        let start = match mask {
            0 => address,
            // SAFETY: as above. The address is then an offset.
            _ => dma_buf::locate(unsafe { (*given).dmabuf_fd }, address, bytes)?,
        };
        Ok(mlx5dv_devx_umem { umem_id: commands::add_umem(hca, start, bytes)? })
    })
}

/// # Safety
/// As for [`destroy`].
pub unsafe extern "C" fn umem_dereg(umem: *mut mlx5dv_devx_umem) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { destroy("mlx5dv_devx_umem_dereg", umem, |_, it| commands::remove_umem(it.umem_id)) }
}

pub extern "C" fn alloc_uar(_: Opaque, _flags: u32) -> *mut mlx5dv_devx_uar {
    create("mlx5dv_devx_alloc_uar", |hca| {
        let (page, page_id) = commands::add_page(hca)?;
        let (reg_addr, base_addr) = (page.register().cast(), page.start().cast());
        Ok(mlx5dv_devx_uar { reg_addr, base_addr, page_id, ..Default::default() })
    })
}

/// # Safety
/// As for [`destroy`].
pub unsafe extern "C" fn free_uar(uar: *mut mlx5dv_devx_uar) {
    let release = |_: &_, uar: &mlx5dv_devx_uar| {
        commands::remove_page(uar.page_id);
        Ok(())
    };
    // SAFETY: the caller's promise.
    unsafe { destroy("mlx5dv_devx_free_uar", uar, release) };
}

/// Tells of completions with errors, as a queue that is armed for solicited events does. Each event
/// is its subscriber's cookie.
#[repr(C)]
pub struct EventChannel {
    raw: mlx5dv_devx_event_channel,
    events: Arc<Events<u64>>,
}

pub extern "C" fn create_event_channel(_: Opaque) -> *mut EventChannel {
    create("mlx5dv_devx_create_event_channel", |_| {
        let events = Arc::new(Events::new()?);
        Ok(EventChannel { raw: mlx5dv_devx_event_channel { fd: events.descriptor() }, events })
    })
}

/// # Safety
/// As for [`destroy`].
pub unsafe extern "C" fn destroy_event_channel(channel: *mut EventChannel) {
    // SAFETY: the caller's promise.
    unsafe { destroy("mlx5dv_devx_destroy_event_channel", channel, |_, _| Ok(())) };
}

/// # Safety
/// `kinds` must have `bytes` bytes.
pub unsafe extern "C" fn subscribe(
    channel: &EventChannel,
    object: Option<&Object>,
    bytes: u16,
    kinds: *const u16,
    cookie: u64,
) -> c_int {
    // SAFETY: the caller's promise.
    let wants_completions = bytes == 2 && unsafe { *kinds } == COMPLETION_EVENT;
    status("mlx5dv_devx_subscribe_devx_event", |_| match object {
        Some(&Object::CompletionQueue(number)) if wants_completions => {
            commands::subscribe(number, Subscription { events: channel.events.clone(), cookie })
        }
        _ => Err(unimplemented("events other than a completion queue's completions")),
    })
}

/// # Safety
/// The channel must exist when this is called, though it may be destroyed while this waits. `out`
/// must have `room` bytes.
pub unsafe extern "C" fn get_event(
    channel: *const EventChannel,
    out: *mut u64,
    room: usize,
) -> isize {
    // SAFETY: the caller's promise.
    let events = unsafe { &*channel }.events.clone();
    let got = entry("mlx5dv_devx_get_event", |_| {
        require!(room >= size_of::<u64>(), "{room} bytes do not hold an event");
        // SAFETY: the caller's promise.
        events.next(|_| {}).map(|cookie| unsafe { out.write_unaligned(cookie) })
    });
    got.map_or(-1, |()| size_of::<u64>() as isize)
}

/// There is no direct path from the adapter to a GPU.
pub extern "C" fn get_data_direct_sysfs_path(_: Opaque) -> c_int {
    libc::ENODEV
}
