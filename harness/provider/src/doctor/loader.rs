//! Finding shared libraries as the dynamic loader does, and looking into them.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::env;
use std::error::Error;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

pub struct Loader {
    /// Those of `LD_LIBRARY_PATH`.
    named: Vec<PathBuf>,
    /// The library folder of a described machine, which replaces the system's.
    described: Option<PathBuf>,
    /// What `ldconfig` knows.
    cache: OnceCell<Vec<PathBuf>>,
    /// Whether libraries are really loaded, or only looked for.
    loads: bool,
}

/// A library that was found, and that loads if that was tried.
pub struct SharedLibrary {
    pub path: PathBuf,
    loaded: Option<Library>,
}

impl Loader {
    pub fn new(root: &Path, library_path: Option<&str>, loads: bool) -> Self {
        let named = library_path.filter(|list| !list.is_empty()).map(env::split_paths);
        let described = Some(root.join("usr/lib")).filter(|it| root != "/" && it.is_dir());
        Self {
            named: named.into_iter().flatten().collect(),
            described,
            cache: OnceCell::new(),
            loads,
        }
    }

    pub fn on_library_path(&self, name: &str) -> Vec<PathBuf> {
        self.named.iter().map(|folder| folder.join(name)).filter(|path| path.is_file()).collect()
    }

    pub fn installed(&self, name: &str) -> Vec<PathBuf> {
        if let Some(folder) = &self.described {
            return Vec::from_iter(Some(folder.join(name)).filter(|path| path.is_file()));
        }
        let cached = self.cache.get_or_init(read_cache).iter().filter(|it| it.ends_with(name));
        let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
        let usual = [&multiarch, "/usr/lib64", "/usr/lib"].map(|it| Path::new(it).join(name));
        cached.cloned().chain(usual).filter(|path| path.is_file()).collect()
    }

    /// The file that `dlopen` would take.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        if name.contains('/') {
            return Some(PathBuf::from(name)).filter(|path| path.is_file());
        }
        let named = self.on_library_path(name).into_iter().next();
        named.or_else(|| self.installed(name).into_iter().next())
    }

    /// The first of `names` that is found. The error is a sentence about it.
    pub fn open(&self, names: &[&str]) -> Result<SharedLibrary, String> {
        let path = names.iter().find_map(|name| self.find(name));
        self.load(path.ok_or_else(|| format!("{} does not load: it was not found", names[0]))?)
    }

    pub fn load(&self, path: PathBuf) -> Result<SharedLibrary, String> {
        // SAFETY: the library under test loads the same file, and so runs the same initialisers.
        let open = || unsafe { Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) };
        let loaded = self.loads.then(open).transpose().map_err(|error| {
            format!("{} does not load: {}", path.display(), error.source().unwrap_or(&error))
        })?;
        Ok(SharedLibrary { path, loaded })
    }
}

fn read_cache() -> Vec<PathBuf> {
    let run = |program| Command::new(program).arg("-p").stdin(Stdio::null()).output();
    let listing = run("/sbin/ldconfig").or_else(|_| run("ldconfig")).map(|it| it.stdout);
    let listing = String::from_utf8_lossy(&listing.unwrap_or_default()).into_owned();
    let entries = listing.lines().filter_map(|line| line.split_once(" (")?.1.split_once(") => "));
    entries.filter(|(kind, _)| kind.contains("64")).map(|(_, path)| path.into()).collect()
}

impl SharedLibrary {
    /// Whether it, or a library that it needs, has `symbol`. `None` if it was not loaded.
    pub fn has(&self, symbol: &str) -> Option<bool> {
        // SAFETY: the symbol's address is not used.
        Some(unsafe { self.loaded.as_ref()?.get::<*const ()>(symbol) }.is_ok())
    }

    /// The major and minor version of the libfabric that it needs, if it needs one.
    pub fn libfabric_version(&self) -> Option<(u32, u32)> {
        // SAFETY: the function's type follows rdma/fabric.h.
        let version = unsafe { self.loaded.as_ref()?.get::<extern "C" fn() -> u32>("fi_version") };
        let version = version.ok()?();
        Some((version >> 16, version & 0xffff))
    }
}

/// What follows `.so.` in the name of the file that `path` links to.
pub fn version_in_name(path: &Path) -> Option<String> {
    let file = path.canonicalize().ok()?;
    Some(file.file_name()?.to_str()?.split_once(".so.")?.1.to_owned())
}

fn map(file: &Path) -> Option<memmap2::Mmap> {
    // SAFETY: a library that is rewritten meanwhile would break the programs that use it too.
    unsafe { memmap2::Mmap::map(&File::open(file).ok()?) }.ok()
}

/// Each name in `file` that contains `part` and ends a C string.
pub fn names_in_file(file: &Path, part: &str) -> BTreeSet<String> {
    let Some(bytes) = map(file) else { return BTreeSet::new() };
    let is_other = |byte: &u8| !byte.is_ascii_alphanumeric() && *byte != b'_';
    let name_at = |found: usize| {
        let start = bytes[..found].iter().rposition(is_other).map_or(0, |before| before + 1);
        let end = found + bytes[found..].iter().position(is_other)?;
        (bytes[end] == 0).then(|| String::from_utf8_lossy(&bytes[start..end]).into_owned())
    };
    memchr::memmem::find_iter(&bytes, part).filter_map(name_at).collect()
}

/// Whether a C string in `file` ends with `text`, in capitals or not.
pub fn has_string(file: &Path, text: &str) -> bool {
    let pattern = regex::bytes::Regex::new(&format!("(?i){}\\x00", regex::escape(text)));
    map(file).zip(pattern.ok()).is_some_and(|(bytes, pattern)| pattern.is_match(&bytes))
}

/// The first version number in `file` that follows `label`.
pub fn version_in_file(file: &Path, label: &str) -> Option<String> {
    let bytes = map(file)?;
    memchr::memmem::find_iter(&bytes, label).find_map(|found| {
        let rest = bytes[found + label.len()..].iter().map(|&byte| char::from(byte));
        let version: String = rest.take_while(|c| c.is_ascii_digit() || *c == '.').collect();
        version.contains('.').then_some(version)
    })
}
