//! What the parts of a communicator share.

use std::rc::Rc;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use gin_api::engine::Job;
use gin_api::{Placement, Refusal};
use gin_device::Device;
use gin_nic::core::Status;
use gin_nic::gin::{Endpoint, Operation};

use crate::reference::settings::Settings;

/// What everything in a communicator is made with.
pub(crate) struct Fabric {
    pub job: Arc<dyn Job>,
    pub device: Rc<dyn Device>,
    pub endpoint: Arc<Endpoint>,
    pub settings: Settings,
}

impl Fabric {
    /// Where the ranks are, with local teams for nodes.
    pub fn teams(&self) -> Placement {
        Placement { node_size: self.settings.lsa_size, ..self.job.placement().clone() }
    }

    /// Has the NIC carry out `operation`, and waits until it has reached `peer`.
    pub fn transfer(&self, peer: usize, operation: Operation) -> Result<()> {
        let request = self.endpoint.post(peer, 0, operation);
        self.wait_until(|| request.is_over());
        ensure!(request.status() == Status::Done, "a request to rank {peer} failed in the NIC");
        Ok(())
    }

    pub fn wait_until(&self, is_met: impl Fn() -> bool) {
        while !is_met() {
            self.job.polled_in_vain();
            thread::sleep(Duration::from_micros(50));
        }
    }
}

/// How NCCL refuses what the backend cannot do.
pub(crate) fn unsupported(call: &'static str, reason: &str) -> anyhow::Error {
    Refusal { call, code: Refusal::INVALID_USAGE, reason: reason.into(), connection: None }.into()
}

pub(crate) fn invalid(call: &'static str, reason: impl Into<String>) -> anyhow::Error {
    Refusal { call, code: Refusal::INVALID_ARGUMENT, reason: reason.into(), connection: None }
        .into()
}

/// Every rank's `mine`, by rank.
pub(crate) fn exchange<T>(job: &dyn Job, mine: &T) -> Result<Vec<T>>
where
    T: serde::Serialize + serde::de::DeserializeOwned,
{
    let all = job.all_gather(&serde_json::to_vec(mine)?);
    all.iter().map(|bytes| Ok(serde_json::from_slice(bytes)?)).collect()
}
