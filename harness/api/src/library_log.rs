//! What the library's own log says of GIN.

use anyhow::Result;

use crate::model::transcript::Action;
use crate::{Log, Test};

impl Test<'_> {
    pub fn log(&mut self) -> Result<Log> {
        self.transcribe(|| Action::Other("reads the library's log"));
        self.gin_host()?.log()
    }
}
