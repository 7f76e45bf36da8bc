//! Version 14 of the RMA interface, for NCCL 2.30.5 and later.

use std::ffi::c_int;

use crate::plugin::boundary::{Code, Opaque};
use crate::plugin::contexts::{self, Contexts, Table, table};
use crate::plugin::group::{self, Group, Out, Posted};

#[rustfmt::skip]
type RmaV14 = Table<
    extern "C" fn(&'static Group, Opaque, Out<Box<Contexts>>) -> Code,
    unsafe extern "C" fn(&Group, Opaque, usize, c_int, u64, Out<usize>) -> Code,
    extern "C" fn(&Contexts, c_int, u64, usize, usize, u64, usize, u32, u64, usize, u64, u32, bool, Posted) -> Code,
>;

#[unsafe(no_mangle)]
pub static ncclRmaPlugin_v14: RmaV14 =
    table(contexts::create, group::register, contexts::put_signal);
