//! Finding the device, and asking about it.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::OnceLock;

use crate::verbs::boundary::{create, destroy, entry, status};
use crate::verbs::error::{CallError, require};
use crate::verbs::hca::{Hca, LOG_MAX_COMPLETIONS, LOG_MAX_QUEUE};
use crate::verbs::ibv::srq::{MAX_RECEIVES, MAX_SHARED_SGE};
use crate::verbs::sys::*;
use crate::verbs::{DEVICE_NAME, handles, port};

pub const MAX_SGE: u32 = 30;
pub const MAX_READS: u8 = 16;
/// The four lanes of 25 Gb/s that the port states, in units of 100 Mb/s.
const PORT_SPEED: u64 = 1000;

#[repr(C)]
pub struct Device {
    raw: ibv_device,
    /// Where the real libraries keep their provider, so that they see that it is not theirs.
    no_provider: [usize; 8],
}

fn text<const N: usize>(text: &str) -> [c_char; N] {
    std::array::from_fn(|i| text.as_bytes().get(i).map_or(0, |&byte| byte as c_char))
}

fn device() -> *mut Device {
    static DEVICE: OnceLock<usize> = OnceLock::new();
    *DEVICE.get_or_init(|| {
        let (name, dev_name) = (text(DEVICE_NAME), text(DEVICE_NAME));
        let ibdev_path = text(&format!("/sys/class/infiniband/{DEVICE_NAME}"));
        let (node_type, transport_type) = (IBV_NODE_CA, IBV_TRANSPORT_IB);
        let raw = ibv_device {
            node_type,
            transport_type,
            name,
            dev_name,
            ibdev_path,
            ..Default::default()
        };
        handles::publish(Device { raw, no_provider: [0; 8] }) as usize
    }) as *mut Device
}

fn guid(hca: &Hca) -> u64 {
    port::guid(hca.address()).to_be()
}

type List = [*mut Device; 2];

pub extern "C" fn get_device_list(count: Option<&mut MaybeUninit<c_int>>) -> *mut List {
    let list = create("ibv_get_device_list", |_| Ok([device(), null_mut()]));
    count.into_iter().for_each(|count| _ = count.write((!list.is_null()).into()));
    list
}

/// # Safety
/// As for [`destroy`].
pub unsafe extern "C" fn free_device_list(list: *mut List) {
    // SAFETY: the caller's promise.
    unsafe { destroy("ibv_free_device_list", list, |_, _| Ok(())) };
}

pub extern "C" fn get_device_name(device: &Device) -> *const c_char {
    device.raw.name.as_ptr()
}

pub extern "C" fn get_device_guid(_: &Device) -> u64 {
    entry("ibv_get_device_guid", |hca| Ok(guid(hca))).unwrap_or(0)
}

/// The kernel does not know it.
pub extern "C" fn get_device_index(_: &Device) -> c_int {
    -1
}

/// The adapter uses the process's own addresses and pins no pages, so a fork needs no preparing.
pub extern "C" fn fork_init() -> c_int {
    0
}

pub extern "C" fn is_fork_initialized() -> ibv_fork_status {
    IBV_FORK_UNNEEDED
}

fn attributes(hca: &Hca) -> ibv_device_attr {
    let many = 1 << 17;
    ibv_device_attr {
        fw_ver: text(env!("CARGO_PKG_VERSION")),
        node_guid: guid(hca),
        sys_image_guid: guid(hca),
        max_mr_size: u64::MAX,
        page_size_cap: !0xfff,
        // Tools choose their defaults by these, which are a ConnectX-6's.
        vendor_id: 0x02c9,
        vendor_part_id: 4123,
        max_qp: many,
        max_qp_wr: 1 << LOG_MAX_QUEUE,
        device_cap_flags: IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SYS_IMAGE_GUID,
        max_sge: MAX_SGE as c_int,
        max_sge_rd: MAX_SGE as c_int,
        max_cq: many,
        max_cqe: (1 << LOG_MAX_COMPLETIONS) - 1,
        max_mr: many,
        max_pd: many,
        max_qp_rd_atom: MAX_READS.into(),
        max_res_rd_atom: many * c_int::from(MAX_READS),
        max_qp_init_rd_atom: MAX_READS.into(),
        atomic_cap: IBV_ATOMIC_HCA,
        max_ah: many,
        max_srq: many,
        max_srq_wr: MAX_RECEIVES as c_int,
        max_srq_sge: MAX_SHARED_SGE as c_int,
        max_pkeys: 1,
        phys_port_cnt: 1,
        ..Default::default()
    }
}

pub extern "C" fn query_device(_: *mut c_void, out: &mut MaybeUninit<ibv_device_attr>) -> c_int {
    status("ibv_query_device", |hca| {
        out.write(attributes(hca));
        Ok(())
    })
}

/// It has none of the features that the longer struct tells of.
///
/// # Safety
/// `out` must have `room` bytes, which may be more or fewer than this build's struct has.
pub unsafe extern "C" fn query_device_ex(
    _: *mut c_void,
    _input: *const ibv_query_device_ex_input,
    out: *mut u8,
    room: usize,
) -> c_int {
    status("ibv_query_device_ex", |hca| {
        require!(room >= size_of::<ibv_device_attr>(), "{room} bytes do not hold the answer");
        let orig_attr = attributes(hca);
        let all = ibv_device_attr_ex {
            orig_attr,
            device_cap_flags_ex: orig_attr.device_cap_flags.into(),
            phys_port_cnt_ex: orig_attr.phys_port_cnt.into(),
            ..Default::default()
        };
        // SAFETY: the caller's promise.
        unsafe {
            out.write_bytes(0, room);
            out.copy_from_nonoverlapping((&raw const all).cast(), room.min(size_of_val(&all)));
        }
        Ok(())
    })
}

pub extern "C" fn query_port_speed(
    _: *mut c_void,
    number: u32,
    out: &mut MaybeUninit<u64>,
) -> c_int {
    status("ibv_query_port_speed", |_| {
        if number != u32::from(port::PORT_NUMBER) {
            return Err(CallError::Quiet(libc::EINVAL));
        }
        out.write(PORT_SPEED);
        Ok(())
    })
}
