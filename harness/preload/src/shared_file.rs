//! Files that exec holds open, and that the program's processes reach through `/proc`.
//!
//! Such a path works in a process that has closed its inherited descriptors, and leaves nothing
//! behind however the job ends.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use anyhow::Result;
use rustix::fs::{MemfdFlags, memfd_create};

pub struct SharedFile(pub File);

impl SharedFile {
    pub fn in_memory(name: &str) -> Result<Self> {
        Ok(Self(memfd_create(name, MemfdFlags::CLOEXEC)?.into()))
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd()).into()
    }
}
