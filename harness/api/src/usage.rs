//! The resources that a process holds.

use std::fs;

use anyhow::Result;

use crate::Test;

/// Each kind of resource by name, with how much of it is held.
pub type Usage = [(&'static str, u64); 4];

impl Test<'_> {
    /// How many queue pairs this rank's soft NIC has ever made.
    pub fn queue_pairs_made(&self) -> usize {
        self.job.nic_queue_pairs_made()
    }

    /// Collective, because ranks that share a GPU see each other's device memory.
    pub fn usage(&self) -> Result<Usage> {
        let entries = |folder| anyhow::Ok(fs::read_dir(folder)?.count() as u64);
        self.job.barrier();
        let usage = [
            ("threads", entries("/proc/self/task")?),
            ("file descriptors", entries("/proc/self/fd")?),
            ("bytes of device memory", self.target.device_bytes()?),
            ("NIC registrations", self.job.nic_registrations() as u64),
        ];
        self.job.barrier();
        Ok(usage)
    }
}
