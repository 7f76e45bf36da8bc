//! What the library's own log says of GIN.

use anyhow::Result;

use crate::engine::transcript::Action;
use crate::{Backend, Test};

/// The log since the case began. Only a case that needs [`Feature::Log`](crate::Feature::Log) has one.
#[derive(Clone, Debug, Default)]
pub struct Log {
    /// Each backend that it names for a communicator or a devComm.
    pub backends: Vec<Backend>,
    /// How many collectives it says crossed between nodes on windows, and so over GIN.
    pub gin_collectives: usize,
}

impl Test<'_> {
    pub fn log(&mut self) -> Result<Log> {
        self.transcribe(|| Action::Other("reads the library's log"));
        self.gin_host()?.log()
    }
}
