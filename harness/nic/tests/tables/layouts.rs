//! NCCL's plugin interfaces as a C caller sees them. Entries that NCCL always calls cannot be null.

use std::ffi::{c_char, c_int, c_void};

pub type Code = c_int;
pub const SUCCESS: Code = 0;
pub const SYSTEM_ERROR: Code = 2;

pub const HOST_MEMORY: c_int = 1;
pub const CUDA_MEMORY: c_int = 2;
pub const INCREMENT: u32 = 1;
pub const ADD: u32 = 2;
pub const HANDLE_BYTES: usize = 128;

pub type Ptr = *mut c_void;
pub type Out = *mut Ptr;
/// An entry that NCCL can do without.
pub type Optional = *const c_void;

macro_rules! entry {
    ($($argument:ty),*) => { unsafe extern "C" fn($($argument),*) -> Code };
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Properties<const MERGED: usize, Ids> {
    pub name: *const c_char,
    pci_path: *const c_char,
    guid: u64,
    pub memory_kinds: c_int,
    global_registration: c_int,
    force_flush: c_int,
    pub speed: c_int,
    port: c_int,
    latency: f32,
    pub max_comms: c_int,
    pub max_receives: c_int,
    pub device_type: c_int,
    device_version: c_int,
    pub merged_count: c_int,
    pub merged: [c_int; MERGED],
    /// Between two ranks, and in a collective.
    pub max_bytes: [usize; 2],
    pub max_multi_request: c_int,
    /// Of the rail and the plane.
    pub ids: Ids,
}

type PropertiesV11 = Properties<4, ()>;
type PropertiesV12 = Properties<8, [i16; 2]>;

#[repr(C)]
pub struct Gin<Connect, Put, PutSignal> {
    pub name: *const c_char,
    pub init: entry!(Out, u64, Ptr),
    pub devices: entry!(*mut c_int),
    pub properties: entry!(c_int, *mut PropertiesV11),
    pub listen: entry!(Ptr, c_int, Ptr, Out),
    pub connect: Connect,
    pub create_context: Optional,
    pub register: entry!(Ptr, Ptr, usize, c_int, u64, Out, Out),
    pub register_dma_buf: Optional,
    pub deregister: entry!(Ptr, Ptr),
    pub destroy_context: entry!(Ptr),
    pub close_group: entry!(Ptr),
    pub close_listener: entry!(Ptr),
    pub put: Put,
    pub put_signal: PutSignal,
    pub test: entry!(Ptr, Ptr, *mut c_int),
    pub progress: entry!(Ptr),
    pub last_error: entry!(Ptr, *mut bool),
    pub finalize: entry!(Ptr),
}

pub type GinV11 = Gin<
    entry!(Ptr, *mut Ptr, c_int, c_int, Ptr, Out),
    entry!(Ptr, u64, Ptr, usize, u64, Ptr, u32, Out),
    entry!(Ptr, u64, Ptr, usize, u64, Ptr, u32, u64, Ptr, u64, u32, Out),
>;

pub type GinV12 = Gin<
    entry!(Ptr, *mut Ptr, c_int, c_int, c_int, c_int, Ptr, Out),
    entry!(Ptr, u64, Ptr, usize, u64, Ptr, u32, c_int, Out),
    entry!(Ptr, u64, Ptr, usize, u64, Ptr, u32, u64, Ptr, u64, u32, c_int, Out),
>;

#[repr(C)]
pub struct WithContexts<Create, Register, PutSignal> {
    pub name: *const c_char,
    pub init: entry!(Out, u64, Ptr),
    pub devices: entry!(*mut c_int),
    pub properties: entry!(c_int, *mut PropertiesV12),
    pub listen: entry!(Ptr, c_int, Ptr, Out),
    pub connect: entry!(Ptr, *mut Ptr, c_int, c_int, Ptr, Out),
    pub create_context: Create,
    pub register: Register,
    pub register_dma_buf: Optional,
    pub deregister: entry!(Ptr, Ptr),
    pub destroy_context: entry!(Ptr),
    pub close_group: entry!(Ptr),
    pub close_listener: entry!(Ptr),
    pub put: entry!(Ptr, c_int, u64, Ptr, usize, u64, Ptr, u32, Out),
    pub put_signal: PutSignal,
    pub get: entry!(Ptr, c_int, u64, Ptr, usize, u64, Ptr, u32, Out),
    pub flush: entry!(Ptr, c_int, Ptr, u32, Out),
    pub test: entry!(Ptr, Ptr, *mut c_int),
    pub progress: Optional,
    pub last_error: entry!(Ptr, *mut bool),
    pub finalize: entry!(Ptr),
}

/// Its contexts take the counts of signals, counters and contexts, a queue depth and a traffic class.
pub type GinV13 = WithContexts<
    entry!(Ptr, *mut [c_int; 5], Out, Out),
    entry!(Ptr, Ptr, usize, c_int, u64, Out, Out),
    entry!(Ptr, c_int, u64, Ptr, usize, u64, Ptr, u32, u64, Ptr, u64, u32, Out),
>;

/// Its contexts take their count, a traffic class and a stride of ranks.
pub type RmaV14 = WithContexts<
    entry!(Ptr, *mut [c_int; 3], Out),
    entry!(Ptr, Ptr, usize, c_int, u64, Out),
    entry!(Ptr, c_int, u64, Ptr, usize, u64, Ptr, u32, u64, Ptr, u64, u32, bool, Out),
>;

#[repr(C)]
pub struct NetV11 {
    pub name: *const c_char,
    pub init: entry!(Out, u64, *mut c_int, Ptr, Ptr),
    pub devices: entry!(*mut c_int),
    pub properties: entry!(c_int, *mut PropertiesV11),
    pub listen: entry!(Ptr, c_int, Ptr, Out),
    pub connect: entry!(Ptr, c_int, Ptr, Out, Out),
    pub accept: entry!(Ptr, Out, Out),
    pub register: entry!(Ptr, Ptr, usize, c_int, Out),
    pub register_dma_buf: Optional,
    pub deregister: entry!(Ptr, Ptr),
    pub send: entry!(Ptr, Ptr, usize, c_int, Ptr, Ptr, Out),
    pub receive: entry!(Ptr, c_int, *mut Ptr, *mut usize, *mut c_int, *mut Ptr, *mut Ptr, Out),
    pub flush: Optional,
    pub test: entry!(Ptr, *mut c_int, *mut c_int),
    pub close_sender: entry!(Ptr),
    pub close_receiver: entry!(Ptr),
    pub close_listener: entry!(Ptr),
    pub device_registration: Optional,
    pub receive_consumed: Optional,
    pub merge_devices: Optional,
    pub finalize: entry!(Ptr),
    pub set_attributes: Optional,
}

unsafe extern "C" {
    pub static ncclGinPlugin_v11: GinV11;
    pub static ncclGinPlugin_v12: GinV12;
    pub static ncclGinPlugin_v13: GinV13;
    pub static ncclRmaPlugin_v14: RmaV14;
    pub static ncclNetPlugin_v11: NetV11;
}

const _: () = {
    assert!(size_of::<GinV11>() == size_of_val(&gin_nic::plugin::ncclGinPlugin_v11));
    assert!(size_of::<GinV12>() == size_of_val(&gin_nic::plugin::ncclGinPlugin_v12));
    assert!(size_of::<GinV13>() == size_of_val(&gin_nic::plugin::ncclGinPlugin_v13));
    assert!(size_of::<RmaV14>() == size_of_val(&gin_nic::plugin::ncclRmaPlugin_v14));
    assert!(size_of::<NetV11>() == size_of_val(&gin_nic::plugin::ncclNetPlugin_v11));
};
