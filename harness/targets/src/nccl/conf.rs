//! The library's configuration files, read as its `param.cc` reads them. It is strict and silent, so
//! lines that it takes otherwise than their writer meant get a warning.

use std::ffi::{CStr, OsStr};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use gin_device::Vendor;
use gin_provider::{Configuration, Variables};

use crate::nccl::install::library_name;
use crate::nccl::release::Release;

/// From this release on, the home directory is `$HOME`, a line may end in CR LF, and a long line is
/// read in pieces.
const PORTABLE_READER: Release = Release(2, 30, 3);
const MAX_PIECE_BYTES: usize = 4095;
/// Longer names and values are cut.
const MAX_WORD_BYTES: usize = 1023;

/// The user's file, and then the system's. The first setting of a variable counts, and the
/// environment comes before both.
pub(crate) fn read(vendor: Vendor, release: Release) -> Configuration {
    let (library, is_portable) = (library_name(vendor), release >= PORTABLE_READER);
    let name = format!("{}.conf", library.to_lowercase());
    let named = env::var_os("NCCL_CONF_FILE").filter(|path| !path.is_empty()).map(PathBuf::from);
    let home = || if is_portable { env::var_os("HOME").map(PathBuf::from) } else { account_home() };
    let users = named.clone().or_else(|| Some(home()?.join(format!(".{name}"))));
    let mut found = Configuration::default();
    for file in users.into_iter().chain([Path::new("/etc").join(name)]) {
        let remarks = match fs::read(&file) {
            Ok(bytes) => add_settings(&bytes, is_portable, &mut found.variables),
            Err(error) if named.as_ref() == Some(&file) || file.exists() => {
                vec![format!("the file, which cannot be read: {error}")]
            }
            Err(_) => Vec::new(),
        };
        for name in found.variables.keys() {
            found.sources.entry(name.clone()).or_insert_with(|| file.clone());
        }
        let warning = |what| format!("in {file:?}, {library} ignores {what}");
        found.warnings.extend(remarks.into_iter().map(warning));
        found.files.push(file);
    }
    found
}

/// Gives each thing that the library ignores, though it looks like a setting.
fn add_settings(bytes: &[u8], is_portable: bool, variables: &mut Variables) -> Vec<String> {
    let (mut ignored, mut own) = (Vec::new(), Variables::new());
    if bytes.contains(&0) {
        ignored.push("whatever follows a zero byte in a line; save the file as UTF-8".into());
    }
    if bytes.contains(&b'\r') && !bytes.contains(&b'\n') {
        ignored.push("the ends of lines, which are CR alone; save the file with LF".into());
    }
    let piece_bytes = if is_portable { MAX_PIECE_BYTES } else { usize::MAX };
    for (line, number) in bytes.split_inclusive(|&byte| byte == b'\n').zip(1..) {
        for (name, value) in line.chunks(piece_bytes).filter_map(|it| setting(it, is_portable)) {
            let first = own.entry(name.clone()).or_insert(value.clone());
            let repeated = (*first != value).then(|| format!("an earlier line sets {name:?}"));
            let why = misspelling(&name).or(repeated);
            ignored.extend(why.map(|why| format!("line {number}: {why}")));
            variables.entry(name).or_insert(value);
        }
    }
    ignored
}

/// Nothing is trimmed or unquoted, and `#` starts a comment only in the first column.
fn setting(line: &[u8], is_portable: bool) -> Option<(String, String)> {
    let line = line.split(|&byte| byte == 0).next()?;
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let line = line.strip_suffix(b"\r").filter(|_| is_portable).unwrap_or(line);
    let equals = line.iter().position(|&byte| byte == b'=').filter(|_| !line.starts_with(b"#"))?;
    let word = |it: &[u8]| String::from_utf8_lossy(&it[..it.len().min(MAX_WORD_BYTES)]).into();
    Some((word(&line[..equals]), word(&line[equals + 1..])))
}

/// Why `name`, which is all that precedes a line's `=`, is not the variable that it mentions.
fn misspelling(name: &str) -> Option<String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_comment = name.trim_start_matches(['\u{feff}', ' ', '\t']).starts_with('#');
    if is_plain || is_comment || !name.contains("CCL_") {
        None
    } else if name.starts_with('\u{feff}') {
        Some("it starts with a byte order mark".into())
    } else {
        Some(format!("it takes {name:?} for the name; write NAME=VALUE, with no spaces"))
    }
}

/// The home directory in the user database, which `$HOME` may differ from.
fn account_home() -> Option<PathBuf> {
    let (mut entry, mut texts) = (MaybeUninit::uninit(), [0; 16384]);
    let mut found = std::ptr::null_mut();
    // SAFETY: it writes only to these three, within the length given. Unless `found` stays null it
    // points to `entry`, whose strings are in `texts`.
    unsafe {
        libc::getpwuid_r(
            libc::getuid(),
            entry.as_mut_ptr(),
            texts.as_mut_ptr(),
            texts.len(),
            &mut found,
        );
        let home = Some(found.as_ref()?.pw_dir).filter(|home| !home.is_null())?;
        Some(OsStr::from_bytes(CStr::from_ptr(home).to_bytes()).into())
    }
}
