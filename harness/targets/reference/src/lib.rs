//! The reference implementation of GIN. Kernels, on the CPU or a GPU, post requests to a ring, a
//! proxy thread drains the ring into the soft NIC, and the ranks of a node map each other's
//! windows. Its device side is `kernels/reference`.

mod collective;
mod comm;
mod dev_comm;
mod faults;
mod mailbox;
mod provider;
mod proxy;
mod relay;
mod routes;
mod settings;
mod window;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use gin_api::target::{Comm, Target};
use gin_api::{Job, Refusal};
use gin_device::Device;
use gin_softnic::{Endpoint, Nic};

pub use provider::REFERENCE;

pub struct Reference {
    pub nic: Arc<Nic>,
    pub device: Rc<dyn Device>,
}

/// What everything in a communicator is made with.
struct Fabric {
    job: Arc<dyn Job>,
    device: Rc<dyn Device>,
    endpoint: Arc<Endpoint>,
    settings: settings::Settings,
}

impl Target for Reference {
    fn connect(&self, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        Ok(faults::plant(comm::Communicator::connect(self, job)?, self.nic.behaviour))
    }

    fn device_bytes(&self) -> Result<u64> {
        self.device.used_bytes()
    }

    fn time_copy(&self, bytes: u64) -> Result<Duration> {
        self.device.time_copy(bytes)
    }
}

fn invalid(call: &'static str, reason: impl Into<String>) -> anyhow::Error {
    Refusal { call, code: Refusal::INVALID_ARGUMENT, reason: reason.into() }.into()
}

/// Every rank's `mine`, by rank.
fn exchange<T>(job: &dyn Job, mine: &T) -> Result<Vec<T>>
where
    T: serde::Serialize + serde::de::DeserializeOwned,
{
    let all = job.all_gather(&serde_json::to_vec(mine)?);
    all.iter().map(|bytes| Ok(serde_json::from_slice(bytes)?)).collect()
}
