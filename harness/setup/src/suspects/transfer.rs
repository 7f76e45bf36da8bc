//! The evidence: what became of data that one rank sent to another.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Arrival {
    Arrived,
    /// Not even a small put arrived.
    Lost,
    /// A small put arrived, and a large one did not.
    LargeLost,
    /// It arrived with wrong bytes.
    Corrupt,
    /// A measurement failed, as its findings tell.
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Transfer {
    pub from: usize,
    pub to: usize,
    pub outcome: Arrival,
    /// How long it took, if it was timed. Only transfers of one size are judged together.
    #[serde(skip)]
    pub seconds: Option<f64>,
}

impl Transfer {
    pub fn has_failed(&self) -> bool {
        self.outcome != Arrival::Arrived
    }
}
