//! What the program's processes tell exec: one line of JSON for each note, appended to one file.
//!
//! A note is there as soon as it is written, so neither a crash nor `_exit` can lose it.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gin_nic::core::{Activity, Violation};
use rustix::fs::{FallocateFlags, fallocate};
use serde::{Deserialize, Serialize};

use crate::shared_file::SharedFile;

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub rank: usize,
    pub note: Note,
}

#[derive(Serialize, Deserialize)]
pub enum Note {
    /// Something that the NIC has refused.
    Finding(Violation),
    Nic(Activity),
    /// The rank's events go to its place in the [`crate::recorders`].
    Recording,
    Communicator(Communicator),
    /// An NCCL has started that is not the one that the variables were chosen for.
    OtherNccl(OtherNccl),
}

/// One of NCCL's, of more than one rank, as one of those sees it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Communicator {
    pub rank: usize,
    pub ranks: usize,
    pub nodes: usize,
}

#[derive(Serialize, Deserialize)]
pub struct OtherNccl {
    pub loaded: String,
    pub expected: String,
}

impl Entry {
    /// Ends the process if exec cannot be told, which would otherwise take the run for a good one.
    pub fn send(&self, journal: &Path) {
        if let Err(error) = self.append_to(journal) {
            gin_nic::core::say(&format!("soft NIC: cannot reach gin-tests exec: {error:#}"));
            std::process::abort();
        }
    }

    fn append_to(&self, journal: &Path) -> Result<()> {
        // Opened each time, because the program may close descriptors that it does not know.
        let mut file = File::options().append(true).open(journal)?;
        Ok(file.write_all((serde_json::to_string(self)? + "\n").as_bytes())?)
    }
}

/// Exec's end.
pub struct Journal {
    file: SharedFile,
    bytes_read: u64,
    /// The start of a line that is still being written.
    partial: Vec<u8>,
}

impl Journal {
    pub fn new() -> Result<Self> {
        let file = SharedFile::in_memory("gin-tests-journal")?;
        Ok(Self { file, bytes_read: 0, partial: Vec::new() })
    }

    pub fn path(&self) -> PathBuf {
        self.file.path()
    }

    pub fn new_entries(&mut self) -> Result<Vec<Entry>> {
        let count = self.file.0.read_to_end(&mut self.partial)?;
        if count == 0 {
            return Ok(Vec::new());
        }
        self.bytes_read += count as u64;
        // A program may make findings without end. If this fails, they only take up memory.
        let release = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ = fallocate(&self.file.0, release, 0, self.bytes_read);
        let whole = self.partial.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        let lines: Vec<u8> = self.partial.drain(..whole).collect();
        let entries = serde_json::Deserializer::from_slice(&lines).into_iter();
        entries.collect::<Result<_, _>>().context("the program has damaged the soft NIC's notes")
    }
}
