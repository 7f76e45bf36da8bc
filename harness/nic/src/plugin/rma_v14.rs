//! Version 14 of the RMA interface, for NCCL 2.30.5 and later.

use std::ffi::c_int;

use crate::plugin::boundary::{Code, Opaque};
use crate::plugin::contexts::{self, Contexts, Table, table};
use crate::plugin::group::{self, Group, Out, Posted};

/// `ncclRmaConfig_v14_t`.
#[repr(C)]
pub struct Config {
    _contexts: c_int,
    traffic_class: c_int,
    _rank_stride: c_int,
}

extern "C" fn create_contexts(
    group: &'static Group,
    config: Option<&Config>,
    out: Out<Box<Contexts>>,
) -> Code {
    contexts::create(group, config.map_or(0, |it| it.traffic_class), out)
}

#[rustfmt::skip]
type RmaV14 = Table<
    extern "C" fn(&'static Group, Option<&Config>, Out<Box<Contexts>>) -> Code,
    unsafe extern "C" fn(&Group, Opaque, usize, c_int, u64, Out<usize>) -> Code,
    extern "C" fn(&Contexts, c_int, u64, usize, usize, u64, usize, u32, u64, usize, u64, u32, bool, Posted) -> Code,
>;

#[unsafe(no_mangle)]
pub static ncclRmaPlugin_v14: RmaV14 =
    table(create_contexts, group::register, contexts::put_signal);
