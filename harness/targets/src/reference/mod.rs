//! The reference implementation of GIN, and of a part of NVSHMEM's API.
//!
//! Kernels, on the CPU or a GPU, post requests to a ring, a
//! proxy thread drains the ring into the soft NIC, and the ranks of a node map each other's
//! windows. Its device side is `kernels/reference`.

mod collective;
mod comm;
mod dev_comm;
mod emulation;
mod fabric;
mod faults;
mod heap;
mod host_puts;
mod mailbox;
mod provider;
mod proxy;
mod relay;
mod requirements;
mod routes;
mod settings;
mod window;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use gin_api::CommOptions;
use gin_api::engine::Job;
use gin_api::target::{Comm, Target};
use gin_device::Device;
use gin_nic::core::Nic;

pub use emulation::Emulation;
pub use provider::REFERENCE;

#[derive(Clone)]
pub struct Reference {
    pub nic: Arc<Nic>,
    pub device: Rc<dyn Device>,
    pub emulation: Option<Emulation>,
}

impl Target for Reference {
    fn connect(&self, job: Arc<dyn Job>, options: &CommOptions) -> Result<Box<dyn Comm>> {
        Ok(faults::plant(comm::Communicator::connect(self, job, *options)?))
    }

    fn device_bytes(&self) -> Result<u64> {
        self.device.used_bytes()
    }

    fn time_copy(&self, bytes: u64) -> Result<Duration> {
        self.device.time_copy(bytes)
    }
}
