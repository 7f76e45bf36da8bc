//! Asking about the port, and naming other ports.

use std::ffi::{c_int, c_void};
use std::mem::{MaybeUninit, offset_of};
use std::net::Ipv6Addr;

use crate::verbs::boundary::{entry, status};
use crate::verbs::error::{CallError, CallResult, require};
use crate::verbs::hca::{Hca, PORT_MESSAGE_BYTES};
use crate::verbs::port::{GID_TABLE_LENGTH, Gid, GidKind, Link, PORT_NUMBER, Route, RoutingHeader};
use crate::verbs::sys::*;

const DEFAULT_PKEY: u16 = 0xffff;
/// Every network namespace has it, and the adapter's traffic within a host does go there.
const LOOPBACK_INTERFACE: u32 = 1;

/// Programs find the end of a table by asking past it.
fn check_entry(port: u32, index: u32, length: u8) -> CallResult {
    let exists = port == u32::from(PORT_NUMBER) && index < length.into();
    if exists { Ok(()) } else { Err(CallError::Quiet(libc::EINVAL)) }
}

/// The route of an address vector, unless hardware would refuse it at once.
pub fn route_of(hca: &Hca, vector: &ibv_ah_attr) -> CallResult<Route> {
    require!(vector.port_num == PORT_NUMBER, "the path starts at port {}", vector.port_num);
    require!(vector.sl < 16, "the path has service level {}", vector.sl);
    // SAFETY: any bytes are a GID.
    let destination = Ipv6Addr::from(unsafe { vector.grh.dgid.raw });
    let header = RoutingHeader { source_index: vector.grh.sgid_index, destination };
    let route =
        Route { lid: vector.dlid, header: (vector.is_global != 0).then_some(header), mac: None };
    hca.check_route(route).map(|_| route)
}

pub fn attributes(hca: &Hca) -> ibv_port_attr {
    let port = hca.port();
    let common = ibv_port_attr {
        state: IBV_PORT_ACTIVE,
        max_mtu: IBV_MTU_4096,
        active_mtu: port.mtu.code(),
        gid_tbl_len: GID_TABLE_LENGTH.into(),
        max_msg_sz: PORT_MESSAGE_BYTES,
        pkey_tbl_len: 1,
        lid: port.lid(hca.address()),
        // Four lanes of 25 Gb/s, and the link is up.
        active_width: 2,
        active_speed: 32,
        phys_state: 5,
        flags: if port.link == Link::Ib { 0 } else { IB_UVERBS_QPF_GRH_REQUIRED as u8 },
        ..Default::default()
    };
    match port.link {
        Link::Ib | Link::IbGrh => ibv_port_attr {
            link_layer: IBV_LINK_LAYER_INFINIBAND as u8,
            sm_lid: 1,
            max_vl_num: 1,
            ..common
        },
        Link::Roce => ibv_port_attr {
            link_layer: IBV_LINK_LAYER_ETHERNET as u8,
            port_cap_flags: IBV_PORT_IP_BASED_GIDS,
            ..common
        },
    }
}

/// # Safety
/// `out` must have room for the struct as it was before `port_cap_flags2`, which old callers pass.
pub unsafe extern "C" fn query_port(_: *mut c_void, port: u8, out: *mut u8) -> c_int {
    status("ibv_query_port", |hca| {
        check_entry(port.into(), 0, 1)?;
        let (attributes, bytes) = (attributes(hca), offset_of!(ibv_port_attr, port_cap_flags2));
        // SAFETY: the caller's promise, and the source is longer.
        unsafe { out.copy_from_nonoverlapping((&raw const attributes).cast(), bytes) };
        Ok(())
    })
}

/// `None` for an empty entry.
fn gid_at(hca: &Hca, port: u32, index: u32) -> CallResult<Option<Gid>> {
    check_entry(port, index, GID_TABLE_LENGTH)?;
    Ok(hca.port().gids(hca.address()).get(index as usize).copied())
}

fn entry_of(gid_index: u32, Gid { value, kind }: Gid) -> ibv_gid_entry {
    let (gid_type, ndev_ifindex) = match kind {
        GidKind::InfiniBand => (IBV_GID_TYPE_IB, 0),
        GidKind::RoceV1 => (IBV_GID_TYPE_ROCE_V1, LOOPBACK_INTERFACE),
        GidKind::RoceV2 => (IBV_GID_TYPE_ROCE_V2, LOOPBACK_INTERFACE),
    };
    let gid = ibv_gid { raw: value.octets() };
    ibv_gid_entry { gid, gid_index, port_num: PORT_NUMBER.into(), gid_type, ndev_ifindex }
}

pub extern "C" fn query_gid(
    _: *mut c_void,
    port: u8,
    index: u32,
    out: &mut MaybeUninit<ibv_gid>,
) -> c_int {
    let Ok(gid) = entry("ibv_query_gid", |hca| gid_at(hca, port.into(), index)) else { return -1 };
    out.write(ibv_gid { raw: gid.map_or([0; 16], |gid| gid.value.octets()) });
    0
}

pub extern "C" fn query_gid_ex(
    _: *mut c_void,
    port: u32,
    index: u32,
    out: &mut MaybeUninit<ibv_gid_entry>,
    flags: u32,
) -> c_int {
    status("ibv_query_gid_ex", |hca| {
        require!(flags == 0, "it has no flags, and was given {flags:#x}");
        let gid = gid_at(hca, port, index)?.ok_or(CallError::Quiet(libc::ENODATA))?;
        out.write(entry_of(index, gid));
        Ok(())
    })
}

/// Gives the number of entries, or an error's number, negated.
///
/// # Safety
/// `out` must have room for `most` entries of `entry_bytes` bytes.
pub unsafe extern "C" fn query_gid_table(
    _: *mut c_void,
    out: *mut ibv_gid_entry,
    most: usize,
    flags: u32,
    entry_bytes: usize,
) -> isize {
    let count = entry("ibv_query_gid_table", |hca| {
        require!(flags == 0, "it has no flags, and was given {flags:#x}");
        require!(entry_bytes >= size_of::<ibv_gid_entry>(), "{entry_bytes} bytes hold no entry");
        let gids = hca.port().gids(hca.address());
        if gids.len() > most {
            return Err(CallError::Quiet(libc::EINVAL));
        }
        for (index, &gid) in gids.iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { out.byte_add(index * entry_bytes).write(entry_of(index as u32, gid)) };
        }
        Ok(gids.len())
    });
    count.map_or_else(|code| -code as isize, |count| count as isize)
}

/// This older call tells only RoCE's second version, as 1, from all others.
pub extern "C" fn query_gid_type(
    _: *mut c_void,
    port: u8,
    index: u32,
    out: &mut MaybeUninit<u32>,
) -> c_int {
    let gid = entry("ibv_query_gid_type", |hca| gid_at(hca, port.into(), index));
    let Ok(gid) = gid else { return -1 };
    out.write(gid.is_some_and(|gid| gid.kind == GidKind::RoceV2).into());
    0
}

pub extern "C" fn query_pkey(
    _: *mut c_void,
    port: u8,
    index: u32,
    out: &mut MaybeUninit<u16>,
) -> c_int {
    let query = |_| check_entry(port.into(), index, 1).map(|()| _ = out.write(DEFAULT_PKEY));
    entry("ibv_query_pkey", query).map_or(-1, |()| 0)
}

pub extern "C" fn get_pkey_index(_: *mut c_void, port: u8, pkey: u16) -> c_int {
    if (port, pkey) == (PORT_NUMBER, DEFAULT_PKEY) { 0 } else { -1 }
}
