//! The resources that a process holds.

use std::fs;

use anyhow::Result;

use crate::Test;

/// Something that a library may fail to give back. It is shown as a finding's `resource`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Resource {
    #[strum(to_string = "threads")]
    Threads,
    #[strum(to_string = "file descriptors")]
    FileDescriptors,
    #[strum(to_string = "bytes of device memory")]
    DeviceBytes,
    #[strum(to_string = "NIC registrations")]
    NicRegistrations,
}

impl Resource {
    pub const ALL: [Self; 4] =
        [Self::Threads, Self::FileDescriptors, Self::DeviceBytes, Self::NicRegistrations];
}

/// How much of each resource a rank holds.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    threads: u64,
    file_descriptors: u64,
    device_bytes: u64,
    nic_registrations: u64,
}

impl Usage {
    pub fn of(&self, resource: Resource) -> u64 {
        match resource {
            Resource::Threads => self.threads,
            Resource::FileDescriptors => self.file_descriptors,
            Resource::DeviceBytes => self.device_bytes,
            Resource::NicRegistrations => self.nic_registrations,
        }
    }
}

impl Test<'_> {
    /// How many queue pairs this rank's soft NIC has ever made.
    pub fn queue_pairs_made(&self) -> usize {
        self.job.nic_queue_pairs_made()
    }

    /// The traffic classes in which it has made connections since the last call, in order. On
    /// InfiniBand those are service levels, and on RoCE types of service.
    pub fn take_traffic_classes(&self) -> Vec<u32> {
        self.job.take_nic_traffic_classes()
    }

    /// Collective, because ranks that share a GPU see each other's device memory.
    pub fn usage(&self) -> Result<Usage> {
        let entries = |folder| anyhow::Ok(fs::read_dir(folder)?.count() as u64);
        self.job.barrier();
        let usage = Usage {
            threads: entries("/proc/self/task")?,
            file_descriptors: entries("/proc/self/fd")?,
            device_bytes: self.target.device_bytes()?,
            nic_registrations: self.job.nic_registrations() as u64,
        };
        self.job.barrier();
        Ok(usage)
    }
}
