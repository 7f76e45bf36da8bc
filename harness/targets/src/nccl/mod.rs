//! NVIDIA's NCCL as a target, and AMD's RCCL, which has the same interface.

pub(crate) mod backends;
mod comm;
mod compile;
mod conf;
pub(crate) mod doctor;
mod install;
pub(crate) mod known_variables;
mod library;
mod provider;
mod rccl;
mod release;
mod target;
mod variables;

pub use install::Install;
pub use provider::{NCCL, RCCL};
pub use release::Release;
