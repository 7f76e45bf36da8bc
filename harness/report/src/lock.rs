//! Keeping two jobs from writing one file.
//!
//! The lock is on the file itself, so a killed job leaves nothing behind. A job that replaces its
//! file locks the new one before it renames it into place.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, bail};

/// The error when another job holds the file.
#[derive(Debug)]
pub struct InUse;

impl std::fmt::Display for InUse {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("another job is writing it; name another path")
    }
}

impl std::error::Error for InUse {}

/// Creates `path` if need be, and holds it until the result is dropped.
pub(crate) fn hold(path: &Path) -> Result<File> {
    loop {
        let file = File::options().append(true).create(true).open(path)?;
        // Any other error is from a file system without locks, where jobs cannot see each other.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            bail!(InUse);
        }
        // Otherwise its holder has just replaced it.
        if file.metadata()?.ino() == path.metadata()?.ino() {
            return Ok(file);
        }
    }
}

/// What `claim` makes of the first of `default`, `default-2` and so on that is not [`InUse`].
pub fn first_free<T>(default: &Path, claim: impl Fn(&Path) -> Result<T>) -> Result<T> {
    let (mut path, mut number) = (default.to_owned(), 1);
    let claimed = loop {
        match claim(&path) {
            Err(error) if error.is::<InUse>() => number += 1,
            claimed => break claimed?,
        }
        let stem = default.file_stem().unwrap_or_default().display();
        path.set_file_name(format!("{stem}-{number}"));
        path.set_extension(default.extension().unwrap_or_default());
    };
    if path != default {
        eprintln!(
            "note: another job is writing {}; this one writes {}",
            default.display(),
            path.display()
        );
    }
    Ok(claimed)
}
