//! The cases that a worker can run: the suite's own, and those that a tool makes up as it goes.

use anyhow::{Context, Result};
use gin_api::Case;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A tool's description of a case, which rank 0 sends to every worker.
pub trait Generated: Serialize + DeserializeOwned {
    const TOOL: &'static str;

    fn into_case(self) -> Case;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CaseName {
    /// The id of one of the suite's cases.
    Listed(String),
    Generated {
        tool: String,
        description: Value,
    },
}

impl CaseName {
    pub fn generated<G: Generated>(description: &G) -> Result<Self> {
        Ok(Self::Generated {
            tool: G::TOOL.into(),
            description: serde_json::to_value(description)?,
        })
    }

    /// The case's id, or the tool's name.
    pub fn label(&self) -> &str {
        let (Self::Listed(label) | Self::Generated { tool: label, .. }) = self;
        label
    }
}

/// How one tool's descriptions become cases.
struct Generator {
    tool: &'static str,
    make: fn(Value) -> Result<Case>,
}

pub struct Catalog {
    listed: &'static [Case],
    generators: Vec<Generator>,
}

impl Catalog {
    pub fn new(listed: &'static [Case]) -> Self {
        Self { listed, generators: Vec::new() }
    }

    /// Adds the cases of one more tool.
    pub fn with<G: Generated>(mut self) -> Self {
        let make = |description| Ok(serde_json::from_value::<G>(description)?.into_case());
        self.generators.push(Generator { tool: G::TOOL, make });
        self
    }

    pub(crate) fn perform<T>(
        &self,
        name: CaseName,
        perform: impl FnOnce(&Case) -> Result<T>,
    ) -> Result<T> {
        let unknown = "this worker has no such case; build it with the executable that starts it";
        match name {
            CaseName::Listed(id) => {
                perform(self.listed.iter().find(|case| case.id == id).context(unknown)?)
            }
            CaseName::Generated { tool, description } => {
                let generator = self.generators.iter().find(|it| it.tool == tool);
                perform(&(generator.context(unknown)?.make)(description)?)
            }
        }
    }
}
