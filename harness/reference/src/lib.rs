//! The reference implementation of GIN. Kernels run on CPU threads and post descriptors to a ring,
//! a proxy thread drains the ring into the soft NIC, and the ranks of a node map each other's
//! windows. Its device side is `kernels/reference`.

mod collective;
mod comm;
mod dev_comm;
mod memory;
mod proxy;
mod settings;
mod window;

use std::sync::Arc;

use anyhow::Result;
use gin_api::target::{Comm, Notes, Target};
use gin_api::{Fault, Job, Refusal};
use gin_softnic::Nic;

pub struct Reference {
    pub nic: Arc<Nic>,
    pub notes: Notes,
    pub fault: Option<Fault>,
}

impl Target for Reference {
    fn connect(&self, job: Arc<dyn Job>) -> Result<Box<dyn Comm>> {
        Ok(Box::new(comm::Communicator::connect(self, job)?))
    }

    fn device_bytes(&self) -> Result<u64> {
        memory::mapped_bytes()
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
