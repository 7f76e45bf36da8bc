//! The list of targets. Nothing else in the harness names one.

use gin_provider::Provider;

/// `--target auto` takes the first that is made for the device.
pub static TARGETS: &[&dyn Provider] = &[gin_nccl::NCCL, gin_nccl::RCCL, gin_reference::REFERENCE];

pub fn named(name: &str) -> Option<&'static dyn Provider> {
    TARGETS.iter().copied().find(|target| target.name() == name)
}
