//! Finding the device, and asking about it and its one port.

use std::ffi::{c_char, c_int, c_void};
use std::mem::{MaybeUninit, offset_of};
use std::ptr::null_mut;
use std::sync::OnceLock;

use crate::verbs::boundary::{create, destroy, entry, status};
use crate::verbs::error::{CallError, CallResult};
use crate::verbs::hca::{Hca, LOG_MAX_COMPLETIONS, LOG_MAX_QUEUE, PORT_MESSAGE_BYTES};
use crate::verbs::sys::*;
use crate::verbs::{DEVICE_NAME, handles};

pub const PORT: u8 = 1;
pub const MAX_SGE: u32 = 30;
pub const MAX_READS: u8 = 16;
const DEFAULT_PKEY: u16 = 0xffff;
const SUBNET_PREFIX: u64 = 0xfe80 << 48;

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
        let (node_type, transport_type) = (IBV_NODE_CA, IBV_TRANSPORT_IB);
        let raw = ibv_device { node_type, transport_type, name, dev_name, ..Default::default() };
        handles::publish(Device { raw, no_provider: [0; 8] }) as usize
    }) as *mut Device
}

/// Locally administered, and the same on no two ports.
fn guid(hca: &Hca) -> u64 {
    (0x0200_0000_0000_0000 | u64::from(hca.lid())).to_be()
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

pub extern "C" fn query_device(_: *mut c_void, out: &mut MaybeUninit<ibv_device_attr>) -> c_int {
    status("ibv_query_device", |hca| {
        let many = 1 << 17;
        out.write(ibv_device_attr {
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
            max_pkeys: 1,
            phys_port_cnt: 1,
            ..Default::default()
        });
        Ok(())
    })
}

/// Each table of the port has one entry. Programs find the end of one by asking past it.
fn check_entry(port: u32, index: u32) -> CallResult {
    if (port, index) == (PORT.into(), 0) { Ok(()) } else { Err(CallError::Quiet(libc::EINVAL)) }
}

/// # Safety
/// `out` must have room for the struct as it was before `port_cap_flags2`, which old callers pass.
pub unsafe extern "C" fn query_port(_: *mut c_void, port: u8, out: *mut u8) -> c_int {
    status("ibv_query_port", |hca| {
        check_entry(port.into(), 0)?;
        let attributes = ibv_port_attr {
            state: IBV_PORT_ACTIVE,
            max_mtu: IBV_MTU_4096,
            active_mtu: IBV_MTU_4096,
            gid_tbl_len: 1,
            max_msg_sz: PORT_MESSAGE_BYTES,
            pkey_tbl_len: 1,
            lid: hca.lid(),
            sm_lid: 1,
            max_vl_num: 1,
            // Four lanes of 25 Gb/s, and the link is up.
            active_width: 2,
            active_speed: 32,
            phys_state: 5,
            link_layer: IBV_LINK_LAYER_INFINIBAND as u8,
            ..Default::default()
        };
        let bytes = offset_of!(ibv_port_attr, port_cap_flags2);
        // SAFETY: the caller's promise, and the source is longer.
        unsafe { out.copy_from_nonoverlapping((&raw const attributes).cast(), bytes) };
        Ok(())
    })
}

fn gid(hca: &Hca) -> ibv_gid {
    let mut gid = ibv_gid::default();
    (gid.global.subnet_prefix, gid.global.interface_id) = (SUBNET_PREFIX.to_be(), guid(hca));
    gid
}

pub extern "C" fn query_gid(
    _: *mut c_void,
    port: u8,
    index: u32,
    out: &mut MaybeUninit<ibv_gid>,
) -> c_int {
    let query = |hca| check_entry(port.into(), index).map(|()| _ = out.write(gid(hca)));
    entry("ibv_query_gid", query).map_or(-1, |()| 0)
}

pub extern "C" fn query_gid_ex(
    _: *mut c_void,
    port_num: u32,
    gid_index: u32,
    out: &mut MaybeUninit<ibv_gid_entry>,
) -> c_int {
    status("ibv_query_gid_ex", |hca| {
        check_entry(port_num, gid_index)?;
        out.write(ibv_gid_entry {
            gid: gid(hca),
            gid_index,
            port_num,
            gid_type: IBV_GID_TYPE_IB,
            ndev_ifindex: 0,
        });
        Ok(())
    })
}

pub extern "C" fn query_gid_type(
    _: *mut c_void,
    port: u8,
    index: u32,
    out: &mut MaybeUninit<u32>,
) -> c_int {
    let query = |_| check_entry(port.into(), index).map(|()| _ = out.write(IBV_GID_TYPE_IB));
    entry("ibv_query_gid_type", query).map_or(-1, |()| 0)
}

pub extern "C" fn query_pkey(
    _: *mut c_void,
    port: u8,
    index: u32,
    out: &mut MaybeUninit<u16>,
) -> c_int {
    let query = |_| check_entry(port.into(), index).map(|()| _ = out.write(DEFAULT_PKEY));
    entry("ibv_query_pkey", query).map_or(-1, |()| 0)
}

pub extern "C" fn get_pkey_index(_: *mut c_void, port: u8, pkey: u16) -> c_int {
    if (port, pkey) == (PORT, DEFAULT_PKEY) { 0 } else { -1 }
}
