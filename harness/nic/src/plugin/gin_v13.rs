//! Version 13 of the GIN interface, for NCCL 2.30.3 and 2.30.4. It is the first with gets, and its
//! signals are all strong.

use std::ffi::c_int;

use crate::plugin::boundary::{Code, Opaque};
use crate::plugin::contexts::{self, Contexts, Table, table};
use crate::plugin::group::{self, Group, Out, Posted};

/// `ncclGinConfig_v13_t`.
#[repr(C)]
pub struct Config {
    _signals: c_int,
    _counters: c_int,
    _contexts: c_int,
    _queue_depth: c_int,
    traffic_class: c_int,
}

/// NCCL's proxy makes the handle for the device itself, and passes null for it.
extern "C" fn create_contexts(
    group: &'static Group,
    config: Option<&Config>,
    out: Out<Box<Contexts>>,
    _for_device: Opaque,
) -> Code {
    contexts::create(group, config.map_or(0, |it| it.traffic_class), out)
}

extern "C" fn put_signal(
    contexts: &Contexts,
    context: c_int,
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
    contexts::put_signal(
        contexts,
        context,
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
        true,
        out,
    )
}

#[rustfmt::skip]
type GinV13 = Table<
    extern "C" fn(&'static Group, Option<&Config>, Out<Box<Contexts>>, Opaque) -> Code,
    unsafe extern "C" fn(&Group, Opaque, usize, c_int, u64, Out<usize>, Out<usize>) -> Code,
    extern "C" fn(&Contexts, c_int, u64, usize, usize, u64, usize, u32, u64, usize, u64, u32, Posted) -> Code,
>;

#[unsafe(no_mangle)]
pub static ncclGinPlugin_v13: GinV13 = table(create_contexts, group::register_for_both, put_signal);
