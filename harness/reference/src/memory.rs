//! Memory that other processes of this host can map. It has no name in any file system, so nothing
//! is left behind however a process ends.

use std::fs::{self, File};
use std::os::fd::AsRawFd;

use anyhow::{Context, Result, ensure};
use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, memfd_create};

const NAME: &str = "gin-tests-window";

pub(crate) struct SharedMemory {
    file: File,
    map: MmapRaw,
}

impl SharedMemory {
    pub fn new(bytes: u64) -> Result<Self> {
        let file = File::from(memfd_create(NAME, MemfdFlags::CLOEXEC)?);
        file.set_len(bytes)?;
        Ok(Self { map: MmapRaw::map_raw(&file)?, file })
    }

    /// Maps memory of another process, by the path that it gave.
    pub fn open(path: &str) -> Result<Self> {
        let file = File::options().read(true).write(true).open(path);
        let file = file.with_context(|| format!("cannot map a local peer's window at {path}"))?;
        Ok(Self { map: MmapRaw::map_raw(&file)?, file })
    }

    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd())
    }

    pub fn address(&self) -> u64 {
        self.map.as_ptr() as u64
    }

    /// The address of `bytes` bytes at `offset`, if they are all inside.
    pub fn range(&self, offset: u64, bytes: u64) -> Result<u64> {
        let inside = offset.checked_add(bytes).is_some_and(|end| end <= self.map.len() as u64);
        ensure!(inside, "{bytes} bytes at offset {offset} are outside the allocation");
        Ok(self.address() + offset)
    }
}

/// How much such memory this process has mapped, by the kernel's account.
pub(crate) fn mapped_bytes() -> Result<u64> {
    let length = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some(u64::from_str_radix(end, 16).ok()? - u64::from_str_radix(start, 16).ok()?)
    };
    let maps = fs::read_to_string("/proc/self/maps")?;
    Ok(maps.lines().filter(|line| line.contains(NAME)).filter_map(length).sum())
}
