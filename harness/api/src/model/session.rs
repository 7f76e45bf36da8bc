//! What a case has taken of NVSHMEM's symmetric heap.

use anyhow::{Result, ensure};

use crate::target::{Address, HEAP_BYTES};
use crate::{DevComm, Window};

pub(crate) struct OpenSession {
    /// Stands where a script of GIN has its devComm.
    pub dev_comm: DevComm,
    pub heap: Address,
    /// Nothing is freed before the session ends, so the next allocation starts here or later.
    pub used: u64,
    pub windows: Vec<Window>,
}

impl OpenSession {
    /// Takes `bytes` bytes, of which the one at `aligned` lies at a multiple of `alignment`. Gives
    /// their offset in the heap.
    pub fn take(&mut self, bytes: u64, aligned: u64, alignment: u64) -> Result<u64> {
        let start = self.used.saturating_add(aligned).next_multiple_of(alignment) - aligned;
        self.used = start.saturating_add(bytes);
        let most = HEAP_BYTES >> 20;
        ensure!(self.used <= HEAP_BYTES, "the case is at fault: it takes over {most} MiB of heap");
        Ok(start)
    }

    pub fn holds(&self, address: Address) -> bool {
        (self.heap..self.heap + HEAP_BYTES).contains(&address)
    }
}
