//! What `check` tells the probe, and the notes by which it can make sense of the probe's records.

use std::fs::File;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

use crate::check::frames;
use crate::check::link::or_abort;

/// Holds the [`Settings`], as JSON.
pub const VARIABLE: &str = "GIN_TESTS_PROBE";

#[derive(Serialize, Deserialize)]
pub struct Settings {
    /// CUDA's `libsanitizer-public.so`.
    pub sanitizer: PathBuf,
    /// The compiled callbacks.
    pub callbacks: PathBuf,
    /// Files that every process appends to.
    pub notes: PathBuf,
    pub rings: PathBuf,
}

impl Settings {
    pub(super) fn inherited() -> Result<Self> {
        let text =
            std::env::var(VARIABLE).context("start the program through `gin-tests check`")?;
        Ok(serde_json::from_str(&text)?)
    }
}

/// A note is written before any record that needs it, in a frame with the id of its process.
#[derive(Serialize, Deserialize)]
pub enum Note {
    /// The process has a new ring, at this offset in the file of rings.
    Ring(u64),
    /// A module's ELF file, which `hash` names from here on.
    Image {
        hash: u64,
        #[serde(with = "serde_bytes")]
        cubin: Vec<u8>,
    },
    /// A function of an image has been loaded, in place of any that was there.
    Function { image: u64, name: String, pc: u64, bytes: u64 },
    /// The probe cannot see all that it should.
    Failed(String),
}

impl Note {
    pub fn append_to(&self, settings: &Settings) -> Result<()> {
        let mut frame = Vec::new();
        frames::append(&(std::process::id(), self), &mut frame)?;
        // Opened each time, because the program may close descriptors that it does not know.
        Ok(File::options().append(true).open(&settings.notes)?.write_all(&frame)?)
    }

    pub(super) fn send(&self) -> Result<()> {
        self.append_to(&Settings::inherited()?)
    }
}

/// Runs the probe's side of a call from C. A failure fails the check, which has seen too little.
pub(super) fn guarded(body: impl FnOnce() -> Result<()>) {
    let outcome = catch_unwind(AssertUnwindSafe(body));
    if let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!("the probe has panicked"))) {
        or_abort(Note::Failed(format!("{error:#}")).send().context(error));
    }
}
