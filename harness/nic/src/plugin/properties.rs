//! The one device that the plugin offers.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use crate::plugin::boundary::{Code, NAME, Name, SUCCESS};

pub const HOST_POINTER: c_int = 1;
pub const CUDA_POINTER: c_int = 2;
const GIN_PROXY_DEVICE: c_int = 2;

/// `ncclNetProperties`, whose versions differ in how many devices a NIC can merge and in their tail.
#[repr(C)]
pub struct Properties<const MERGED: usize, Tail> {
    name: Name,
    pci_path: *const c_char,
    guid: u64,
    pointer_kinds: c_int,
    registration_is_global: c_int,
    force_flush: c_int,
    megabits_per_second: c_int,
    port: c_int,
    latency: f32,
    max_comms: c_int,
    max_grouped_receives: c_int,
    device_type: c_int,
    device_version: c_int,
    merged_count: c_int,
    merged: [c_int; MERGED],
    max_p2p_bytes: usize,
    max_collective_bytes: usize,
    max_multi_request: c_int,
    tail: Tail,
}

pub type PropertiesV11 = Properties<4, ()>;
/// The tail is the rail and plane ids.
pub type PropertiesV12 = Properties<8, [i16; 2]>;

impl<const MERGED: usize, Tail> Properties<MERGED, Tail> {
    fn one_sided(tail: Tail) -> Self {
        Self {
            name: NAME,
            pci_path: std::ptr::null(),
            guid: 0,
            pointer_kinds: HOST_POINTER | CUDA_POINTER,
            registration_is_global: 0,
            force_flush: 0,
            megabits_per_second: 100_000,
            port: 0,
            latency: 0.0,
            max_comms: 65536,
            // NCCL's descriptor ring holds 32 times this.
            max_grouped_receives: 8,
            device_type: GIN_PROXY_DEVICE,
            device_version: 0,
            merged_count: 1,
            merged: [0; MERGED],
            max_p2p_bytes: 1 << 30,
            max_collective_bytes: 1 << 30,
            max_multi_request: 1,
            tail,
        }
    }
}

pub extern "C" fn devices(count: &mut MaybeUninit<c_int>) -> Code {
    count.write(1);
    SUCCESS
}

pub extern "C" fn one_sided_v12(_device: c_int, out: &mut MaybeUninit<PropertiesV12>) -> Code {
    const UNDEFINED_ID: i16 = -1;
    out.write(Properties::one_sided([UNDEFINED_ID; 2]));
    SUCCESS
}

pub extern "C" fn one_sided_v11(_device: c_int, out: &mut MaybeUninit<PropertiesV11>) -> Code {
    out.write(Properties::one_sided(()));
    SUCCESS
}

pub extern "C" fn two_sided_v11(_device: c_int, out: &mut MaybeUninit<PropertiesV11>) -> Code {
    const HOST_DEVICE: c_int = 0;
    let base = Properties::one_sided(());
    out.write(Properties {
        pointer_kinds: HOST_POINTER,
        max_grouped_receives: 1,
        device_type: HOST_DEVICE,
        ..base
    });
    SUCCESS
}
