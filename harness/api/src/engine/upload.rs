//! Writing a case's data from the host.

use std::ops::Range;

use anyhow::Result;

use crate::model::image::{CHUNK_BYTES, chunks};
use crate::model::transcript::Action;
use crate::{Allocation, Data, Test};

impl Test<'_> {
    /// Writes `data` from the host, or if `inverted` its complement.
    pub(crate) fn upload(
        &mut self,
        to: Allocation,
        range: Range<u64>,
        data: &Data,
        inverted: bool,
    ) -> Result<()> {
        let allocation = to.serial;
        let action =
            || Action::Write { allocation, range: range.clone(), data: data.clone(), inverted };
        // A case may read a table back, so even a rehearsal writes those.
        let is_table = matches!(data, Data::Bytes(bytes) if bytes.len() as u64 <= CHUNK_BYTES);
        if self.transcribe(action) && !is_table {
            return Ok(());
        }
        let (mut bytes, flip) = (Vec::new(), if inverted { 0xff } else { 0 });
        for chunk in chunks(range.clone()) {
            bytes.resize((chunk.end - chunk.start) as usize, 0);
            data.render(self.seed, chunk.start - range.start, &mut bytes);
            bytes.iter_mut().for_each(|byte| *byte ^= flip);
            self.comm()?.write(to.address, chunk.start, &bytes)?;
        }
        Ok(())
    }
}
