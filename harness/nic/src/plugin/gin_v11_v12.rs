//! Versions 11 and 12 of the GIN interface, for NCCL up to 2.29.7. Their signals are all strong,
//! and version 12 adds only several contexts to one connection.

use std::ffi::c_int;

use crate::core::{Listener, Request};
use crate::gin::Operation;

use crate::plugin::boundary::{Absent, Code, Handle, NAME, Name, Opaque, close, ignore};
use crate::plugin::group::{self, Group, Out, Posted, location, payload, post, signal};
use crate::plugin::properties::{self, PropertiesV11};

type Connected<'a> = Out<'a, Box<Group>>;

/// # Safety
/// As for [`group::connect`].
unsafe extern "C" fn connect_v12(
    context: Opaque,
    handles: *const &Handle,
    ranks: c_int,
    rank: c_int,
    _contexts: c_int,
    _queue_depth: c_int,
    listener: &Listener,
    out: Connected,
) -> Code {
    // SAFETY: the caller's promise.
    unsafe { group::connect(context, handles, ranks, rank, listener, out) }
}

extern "C" fn put_v12(
    group: &Group,
    src_offset: u64,
    src: usize,
    bytes: usize,
    dst_offset: u64,
    dst: usize,
    peer: u32,
    context: c_int,
    out: Posted,
) -> Code {
    let payload = payload(location(src, src_offset), location(dst, dst_offset), bytes);
    post(group, peer, context as u64, out, || Ok(Operation::Put { payload, signal: None }))
}

extern "C" fn put_v11(
    group: &Group,
    src_offset: u64,
    src: usize,
    bytes: usize,
    dst_offset: u64,
    dst: usize,
    peer: u32,
    out: Posted,
) -> Code {
    put_v12(group, src_offset, src, bytes, dst_offset, dst, peer, 0, out)
}

extern "C" fn put_signal_v12(
    group: &Group,
    src_offset: u64,
    src: usize,
    bytes: usize,
    dst_offset: u64,
    dst: usize,
    peer: u32,
    cell_offset: u64,
    cells: usize,
    value: u64,
    operation: u32,
    context: c_int,
    out: Posted,
) -> Code {
    let payload = payload(location(src, src_offset), location(dst, dst_offset), bytes);
    let signal = signal(location(cells, cell_offset), value, operation, true);
    post(group, peer, context as u64, out, || Ok(Operation::Put { payload, signal: signal? }))
}

extern "C" fn put_signal_v11(
    group: &Group,
    src_offset: u64,
    src: usize,
    bytes: usize,
    dst_offset: u64,
    dst: usize,
    peer: u32,
    cell_offset: u64,
    cells: usize,
    value: u64,
    operation: u32,
    out: Posted,
) -> Code {
    put_signal_v12(
        group,
        src_offset,
        src,
        bytes,
        dst_offset,
        dst,
        peer,
        cell_offset,
        cells,
        value,
        operation,
        0,
        out,
    )
}

/// The two versions differ in the signatures of three entries.
#[repr(C)]
#[rustfmt::skip]
pub struct Gin<Connect, Put, PutSignal> {
    name: Name,
    init: extern "C" fn(Out<Opaque>, u64, Opaque) -> Code,
    devices: extern "C" fn(Out<c_int>) -> Code,
    properties: extern "C" fn(c_int, Out<PropertiesV11>) -> Code,
    listen: extern "C" fn(Opaque, c_int, Out<Handle>, Out<Box<Listener>>) -> Code,
    connect: Connect,
    /// NCCL makes the proxy's contexts itself.
    create_context: Absent,
    register: unsafe extern "C" fn(&Group, Opaque, usize, c_int, u64, Out<usize>, Out<usize>) -> Code,
    register_dma_buf: Absent,
    deregister: extern "C" fn(&Group, usize) -> Code,
    destroy_context: extern "C" fn(Opaque) -> Code,
    close_endpoint: extern "C" fn(Option<Box<Group>>) -> Code,
    close_listener: extern "C" fn(Option<Box<Listener>>) -> Code,
    put: Put,
    put_signal: PutSignal,
    test: unsafe extern "C" fn(Opaque, *mut Request, Out<c_int>) -> Code,
    progress: extern "C" fn(Opaque) -> Code,
    query_last_error: extern "C" fn(Opaque, Out<bool>) -> Code,
    finalize: extern "C" fn(Opaque) -> Code,
}

const fn table<Connect, Put, PutSignal>(
    connect: Connect,
    put: Put,
    put_signal: PutSignal,
) -> Gin<Connect, Put, PutSignal> {
    Gin {
        name: NAME,
        init: group::init,
        devices: properties::devices,
        properties: properties::one_sided_v11,
        listen: group::listen,
        connect,
        create_context: None,
        register: group::register_for_both,
        register_dma_buf: None,
        deregister: group::deregister,
        destroy_context: ignore,
        close_endpoint: close,
        close_listener: close,
        put,
        put_signal,
        test: group::test,
        progress: ignore,
        query_last_error: group::query_last_error,
        finalize: ignore,
    }
}

#[rustfmt::skip]
type GinV11 = Gin<
    unsafe extern "C" fn(Opaque, *const &Handle, c_int, c_int, &Listener, Connected) -> Code,
    extern "C" fn(&Group, u64, usize, usize, u64, usize, u32, Posted) -> Code,
    extern "C" fn(&Group, u64, usize, usize, u64, usize, u32, u64, usize, u64, u32, Posted) -> Code,
>;

#[rustfmt::skip]
type GinV12 = Gin<
    unsafe extern "C" fn(Opaque, *const &Handle, c_int, c_int, c_int, c_int, &Listener, Connected) -> Code,
    extern "C" fn(&Group, u64, usize, usize, u64, usize, u32, c_int, Posted) -> Code,
    extern "C" fn(&Group, u64, usize, usize, u64, usize, u32, u64, usize, u64, u32, c_int, Posted) -> Code,
>;

#[unsafe(no_mangle)]
pub static ncclGinPlugin_v11: GinV11 = table(group::connect, put_v11, put_signal_v11);

#[unsafe(no_mangle)]
pub static ncclGinPlugin_v12: GinV12 = table(connect_v12, put_v12, put_signal_v12);
