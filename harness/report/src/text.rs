//! Reading the text files that users write.

use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail, ensure};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// UTF-8, or whichever encoding a byte-order mark announces.
pub fn read_text(path: &Path) -> Result<String> {
    read_up_to(path, MAX_FILE_BYTES)
}

/// As [`read_text`], with another limit.
pub fn read_up_to(path: &Path, limit: u64) -> Result<String> {
    let (file, mut bytes) = (fs::File::open(path)?, Vec::new());
    let stated = file.metadata()?.len();
    if stated <= limit {
        file.take(limit + 1).read_to_end(&mut bytes)?;
    }
    ensure!(stated.max(bytes.len() as u64) <= limit, "it is larger than {limit} bytes");
    let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    if is_damaged {
        let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        bail!(
            "line {} is not {}; save the file as UTF-8",
            before.split('\n').count(),
            encoding.name()
        );
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
