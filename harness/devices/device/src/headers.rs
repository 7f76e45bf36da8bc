//! A vendor's library as the compiler needs it, and changed copies of it.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Clone, Debug, Default)]
pub struct Headers {
    /// Such as `nccl-2.32.7`.
    pub name: String,
    /// The directories to search. The first holds the device headers.
    pub include: Vec<PathBuf>,
    /// What in them decides the result.
    pub contents: Vec<PathBuf>,
    /// The flags for code of no one backend. They leave out those which cannot be built.
    pub defines: Vec<String>,
    /// By `ncclGinType_t`.
    pub backends: BTreeMap<i32, BackendHeaders>,
    /// The backends for which files are missing.
    pub incomplete: Vec<i32>,
    /// The archive that its kernels are linked with, if its headers are not all of its device code.
    pub device_library: Option<PathBuf>,
    /// What it means if the compiler fails.
    pub failure: String,
}

#[derive(Clone, Debug, Default)]
pub struct BackendHeaders {
    /// The flags that leave every other backend out.
    pub alone: Vec<String>,
    /// Those with which the library still chooses a backend at run time.
    pub among_others: Vec<String>,
    /// The files that hold its calls and the barriers, relative to the device headers' directory.
    pub files: Vec<PathBuf>,
    /// Likewise the one in which the GPU rings an adapter's doorbell, if it does.
    pub doorbell_file: Option<PathBuf>,
    /// Likewise the folder of all its own device code, with that of any library that it brings.
    pub folder: PathBuf,
}

/// A change to one of the device headers. The default changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    /// As in [`BackendHeaders::files`].
    pub file: PathBuf,
    pub bytes: Range<usize>,
    pub replacement: String,
    /// The parts of the interpreter that get the change too, by name.
    pub families: Vec<String>,
}

impl Headers {
    pub fn read(&self, file: &Path) -> Result<String> {
        let path = self.include[0].join(file);
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    fn files(&self) -> impl Iterator<Item = walkdir::Result<PathBuf>> {
        let walk = |root| walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name();
        let entries = self.contents.iter().flat_map(walk);
        entries
            .filter(|it| !it.as_ref().is_ok_and(|it| it.file_type().is_dir()))
            .map(|it| Ok(it?.into_path()))
    }

    /// Every file in `folder` and below it. All are relative to the device headers' directory.
    pub fn files_in(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let paths = self.files().collect::<Result<Vec<_>, _>>()?;
        let files = paths.iter().filter_map(|path| path.strip_prefix(&self.include[0]).ok());
        Ok(files.filter(|file| file.starts_with(folder)).map(Into::into).collect())
    }

    pub(crate) fn add_to(&self, hash: &mut Sha256) -> Result<()> {
        self.files().try_for_each(|path| {
            let path = path?;
            hash.update(
                fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?,
            );
            Ok(())
        })
    }

    /// Copies the device headers to `folder`, and makes `edit` there.
    pub(crate) fn copy(&self, edit: &Edit, folder: &Path) -> Result<()> {
        for path in self.files() {
            let path = path?;
            let Ok(file) = path.strip_prefix(&self.include[0]) else { continue };
            let mut text = fs::read(&path)?;
            if file == edit.file {
                ensure!(text.get(edit.bytes.clone()).is_some(), "{} has changed", path.display());
                text.splice(edit.bytes.clone(), edit.replacement.bytes());
            }
            write_new(&folder.join(file), text)?;
        }
        Ok(())
    }
}

/// Writes a file, and makes the directories that lead to it.
pub(crate) fn write_new(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    Ok(fs::write(path, contents)?)
}
