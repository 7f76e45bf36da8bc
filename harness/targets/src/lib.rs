//! The targets, each in a folder of its own. Nothing else in the harness names one.

pub mod nccl;
pub mod nvshmem;
pub mod reference;

use gin_provider::Provider;

/// `--target auto` takes the first that is made for the device.
pub static TARGETS: &[&dyn Provider] =
    &[nccl::NCCL, nccl::RCCL, nvshmem::NVSHMEM, reference::REFERENCE];
