//! Reading the text files that users write.

use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail, ensure};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// UTF-8, or whichever encoding a byte-order mark announces, with plain line ends.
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
    let wide = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&bytes.as_chunks().0.iter().map(|pair| unit(*pair)).collect::<Vec<_>>())
    };
    let mut text = match bytes[..] {
        [0xff, 0xfe, ..] => wide(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] => wide(u16::from_be_bytes)?,
        _ => match String::from_utf8(bytes) {
            Ok(text) => text,
            Err(error) => {
                let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                let line = valid.split(|&byte| byte == b'\n').count();
                bail!("line {line} is not UTF-8; save the file in that encoding");
            }
        },
    };
    // A report can be large, so there is never more than one copy of it.
    text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    Ok(text.replace('\r', "\n"))
}
