//! Asking the library what it can do here.

use anyhow::Result;
use gin_api::{Connection, Resources, Test};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SurveyRequest {
    pub rail_only: bool,
}

/// The library's answers on one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survey {
    /// The `ncclGinType_t` that a devComm gets.
    pub backend: i32,
}

pub(crate) fn survey(test: &mut Test, request: SurveyRequest) -> Result<Survey> {
    let connection = if request.rail_only { Connection::Rail } else { Connection::Full };
    let gin = test.dev_comm(Resources { connection, ..Resources::gin() })?;
    test.destroy(gin)?;
    Ok(Survey { backend: gin.granted.backend })
}
