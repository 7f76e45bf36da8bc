//! A per-user cache of build products that concurrent and interrupted builds cannot corrupt.
//!
//! An entry is built in a directory of its own, gets a checksum, and is then renamed into place.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

const CHECKSUM: &str = "checksum";

fn root() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base
        .context("there is no home directory for the kernel cache; set XDG_CACHE_HOME")?
        .join("gin-tests"))
}

/// The directory of entry `key`, in which `build` has made `product`, now or earlier.
pub(crate) fn entry(
    key: &str,
    product: &str,
    build: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let root = root()?;
    let entry = root.join(key);
    if is_whole(&entry, product) {
        return Ok(entry);
    }
    let unwritable =
        || format!("cannot write the kernel cache {}; XDG_CACHE_HOME moves it", root.display());
    fs::create_dir_all(&root).with_context(unwritable)?;
    let lock = File::create(root.join(format!("{key}.lock"))).with_context(unwritable)?;
    let staging_prefix = format!("{key}.partial");
    // Where the file system has no locks, ranks build side by side and the first rename wins.
    if lock.lock().is_ok() {
        for stale in fs::read_dir(&root)?.flatten() {
            if stale.file_name().to_string_lossy().starts_with(&staging_prefix) {
                let _ = fs::remove_dir_all(stale.path());
            }
        }
    }
    if is_whole(&entry, product) {
        return Ok(entry);
    }
    let _ = fs::remove_dir_all(&entry);
    let staging = tempfile::Builder::new()
        .prefix(&staging_prefix)
        .tempdir_in(&root)
        .with_context(unwritable)?;
    build(staging.path())?;
    fs::write(staging.path().join(CHECKSUM), checksum(staging.path(), product)?)?;
    match fs::rename(staging.path(), &entry) {
        Err(error) if !is_whole(&entry, product) => Err(error).with_context(unwritable),
        _ => Ok(entry),
    }
}

fn checksum(folder: &Path, product: &str) -> Result<String> {
    let bytes =
        fs::read(folder.join(product)).with_context(|| format!("{product} was not built"))?;
    Ok(hex::encode(Sha256::digest(bytes)))
}

fn is_whole(entry: &Path, product: &str) -> bool {
    let recorded = fs::read_to_string(entry.join(CHECKSUM));
    recorded.is_ok_and(|recorded| checksum(entry, product).is_ok_and(|actual| actual == recorded))
}
