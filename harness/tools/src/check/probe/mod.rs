//! `check`'s end of the probe, which [`gin_preload::check::probe`] describes: what a program is given,
//! the reading of its records, and the way from an instruction to its line.

mod attribution;
mod code;
mod instruction;
mod library;
mod lines;
mod process;
mod reader;
mod table;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use gin_device::{Builder, Compiler, Vendor};
use gin_preload::check::event::Site;
use gin_preload::check::probe::notes::{self, Settings};
use gin_preload::shared_file::SharedFile;
use parking_lot::Mutex;

use self::code::Code;
pub use self::code::Location;
pub use self::lines::Line;
pub use self::reader::Reader;

/// nvcc adds these flags to its own, so they reach kernels that a program compiles as it runs.
const NVCC_FLAGS: &str = "NVCC_APPEND_FLAGS";

/// It serves every run of a program.
pub struct Probe {
    sanitizer: PathBuf,
    callbacks: PathBuf,
    code: Arc<Mutex<Code>>,
}

/// What one run of a program needs, beside the probe's library.
pub struct Attachment {
    pub variables: Vec<(&'static str, OsString)>,
    /// The variables lead to these, which have to stay open while the program runs.
    _files: Arc<Files>,
}

struct Files {
    notes: SharedFile,
    rings: SharedFile,
}

impl Probe {
    /// Finds the Sanitizer's library, and compiles the callbacks unless they are in the cache.
    pub fn new() -> Result<Self> {
        let compiler = Compiler::find(Vendor::Nvidia);
        let sanitizer = library::find(compiler.as_ref().ok())?;
        Ok(Self::of(sanitizer, Builder::probe_callbacks(&compiler?)?))
    }

    pub fn of(sanitizer: PathBuf, callbacks: PathBuf) -> Self {
        Self { sanitizer, callbacks, code: Arc::default() }
    }

    pub fn attach(&self) -> Result<(Attachment, Reader)> {
        let files = Arc::new(Files {
            notes: SharedFile::in_memory("gin-tests-notes")?,
            rings: SharedFile::in_memory("gin-tests-rings")?,
        });
        let settings = Settings {
            sanitizer: self.sanitizer.clone(),
            callbacks: self.callbacks.clone(),
            notes: files.notes.path(),
            rings: files.rings.path(),
        };
        let mut flags = std::env::var_os(NVCC_FLAGS).unwrap_or_default();
        flags.push(" -lineinfo");
        let variables =
            vec![(notes::VARIABLE, serde_json::to_string(&settings)?.into()), (NVCC_FLAGS, flags)];
        Ok((Attachment { variables, _files: files.clone() }, Reader::new(files, self.code.clone())))
    }

    /// For a site that one of its readers has given.
    pub fn locate(&self, site: Site) -> Location {
        self.code.lock().locate(site)
    }
}
