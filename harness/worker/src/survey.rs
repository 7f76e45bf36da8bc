//! Asking the library what it can do here.

use anyhow::Result;
use gin_api::engine::Engine;
use gin_api::target::Transport;
use gin_api::{Backend, Refusal, Resources, Support, Team};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SurveyRequest {
    /// What to ask a devComm for. `None` if the user's settings turn GIN off.
    pub wanted: Option<Support>,
}

/// The library's answers on one rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survey {
    /// How many ranks its local team has. `None` if it cannot set teams up.
    pub local_team: Option<usize>,
    pub grant: Option<Grant>,
    /// The system's RDMA devices that it has connected through.
    pub nics: Vec<String>,
}

/// The answer to a request for a devComm.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grant {
    Granted {
        /// An `ncclGinType_t`.
        backend: i32,
        support: Support,
    },
    /// `ncclInvalidUsage`, which is how it says that it lacks a kind of signal. The communicator may
    /// be past use.
    Unsupported(String),
}

pub(crate) fn survey(engine: &mut Engine, request: SurveyRequest) -> Result<Survey> {
    if engine.test().comm()?.gin().is_none() {
        let Transport { backend, local_pes, .. } = engine.test().shmem_host()?.transport();
        let grant = request.wanted.map(|support| Grant::Granted { backend: backend.0, support });
        let nics = crate::rdma_devices::rdma_devices_in_use();
        return Ok(Survey { local_team: Some(local_pes), grant, nics });
    }
    let local_team =
        Some(engine.test().gin_host()?.team(Team::Lsa).size as usize).filter(|&size| size > 0);
    let grant = request.wanted.map(|wanted| ask(engine, wanted)).transpose()?;
    Ok(Survey { local_team, grant, nics: crate::rdma_devices::rdma_devices_in_use() })
}

fn ask(engine: &mut Engine, mut support: Support) -> Result<Grant> {
    // A release that does not tell gives -1 for both.
    let properties = engine.test().gin_host()?.properties()?;
    let has_only_rails = properties.backend == Backend::NONE.0 && properties.railBackend > 0;
    support.full_connection &= !has_only_rails;
    engine.limit_to(support);
    let gin = match engine.test().dev_comm(Resources::gin()) {
        Ok(gin) => gin,
        Err(error) => {
            return match error.downcast_ref::<Refusal>() {
                Some(Refusal { code: Refusal::INVALID_USAGE, .. }) => {
                    Ok(Grant::Unsupported(format!("{error:#}")))
                }
                _ => Err(error),
            };
        }
    };
    engine.test().destroy(gin)?;
    Ok(Grant::Granted { backend: gin.granted.backend, support })
}
