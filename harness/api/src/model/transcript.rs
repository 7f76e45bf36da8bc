//! What a case does on one rank, written down in place of being done.

use std::ops::Range;

use gin_kernels::abi::{Resources, Step};
use gin_kernels::{DeviceCode, Family, Kernel};

pub use crate::expect::Expect;
pub use crate::model::image::Layer;
use crate::target::{DevCommId, WindowHandle};
use crate::{Condition, Data, Param, WindowFlags};

/// An allocation is named by its serial number, as in [`Data::Pattern`].
#[derive(Debug)]
pub enum Action {
    /// The body starts, at this point of the sweeps.
    Begin(Vec<Param>),
    Allocate {
        allocation: u64,
        bytes: u64,
    },
    /// The host writes the data, or its complement.
    Write {
        allocation: u64,
        range: Range<u64>,
        data: Data,
        inverted: bool,
    },
    /// The host compares an allocation with these layers, of which later ones hide earlier ones. If it
    /// is `patient`, the data may still be on its way.
    Compare {
        allocation: u64,
        layers: Vec<Layer>,
        patient: bool,
    },
    Free(u64),
    Register {
        name: &'static str,
        handle: WindowHandle,
        allocation: u64,
        range: Range<u64>,
        flags: WindowFlags,
    },
    Deregister(WindowHandle),
    /// A window of NVSHMEM's heap is made, and its allocation. They start `window_offset` and `offset`
    /// bytes into the heap.
    Place {
        name: &'static str,
        handle: WindowHandle,
        allocation: u64,
        offset: u64,
        window_offset: u64,
    },
    CreateDevComm(DevCommId, Resources),
    DestroyDevComm(DevCommId),
    Launch(Launch),
    /// All ranks meet on the host.
    Meet,
    /// The communicator is replaced.
    Reconnect,
    SetNic(Condition),
    /// NVSHMEM makes this many queue pairs, beside those of the case.
    AddQueuePairs(usize),
    /// Something of which the transcript has no more than this description.
    Other(&'static str),
}

#[derive(Debug)]
pub struct Launch {
    pub dev_comm: DevCommId,
    pub threads: u32,
    /// If there is one, the calls are its arguments.
    pub kernel: Option<&'static Kernel>,
    pub blocks: Vec<Vec<Call>>,
}

/// A step, and what the case expects of it.
#[derive(Debug)]
pub struct Call {
    pub step: Step,
    pub expect: Expect,
    /// What a fill writes.
    pub writes: Option<Data>,
    pub must_time_out: bool,
    /// The contract allows the check to go either way.
    pub optional: bool,
    pub meaning: Option<String>,
}

impl Launch {
    pub fn device_code(&self) -> Vec<DeviceCode> {
        device_code(
            self.kernel,
            &Vec::from_iter(self.blocks.iter().flatten().map(|call| call.step)),
        )
    }
}

/// What a launch of `steps` runs, if they are the arguments of `kernel` or else a script.
pub fn device_code(kernel: Option<&'static Kernel>, steps: &[Step]) -> Vec<DeviceCode> {
    match kernel {
        Some(kernel) => vec![DeviceCode::Kernel(kernel)],
        None => Family::of(steps).map(DeviceCode::Family).collect(),
    }
}
