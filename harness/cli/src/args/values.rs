//! The values that flags take.

use std::path::PathBuf;
use std::time::Duration;

use gin_nic::verbs::Mtu;
use gin_runner::plan::select::Shard;

const MAX_SECONDS: f64 = 1e6;
const MAX_BYTES: u64 = 4 << 30;
pub const MAX_REPEATS: u64 = 1_000_000;

pub const AUTO: &str = "auto";

/// The name of a target, a backend or the like, however it is capitalised.
pub fn name(text: &str) -> String {
    text.trim().to_lowercase()
}

/// A number of seconds, or a time with units, such as `90s`, `5m` or `1h 30m`.
pub fn seconds(text: &str) -> Result<Duration, String> {
    let with_units = || Some(humantime::parse_duration(text).ok()?.as_secs_f64());
    let seconds = text.trim().parse().ok().or_else(with_units);
    seconds
        .filter(|&seconds| seconds > 0.0 && seconds <= MAX_SECONDS)
        .map(Duration::from_secs_f64)
        .ok_or(format!("expected a time such as 90, 90s or 5m, above 0 and up to {MAX_SECONDS} s"))
}

/// Such as `1024` or `1K`.
pub fn mtu(text: &str) -> Result<Mtu, String> {
    let mtu = bytes(text).ok().and_then(|bytes| bytes.to_string().parse().ok());
    mtu.ok_or(
        "expected 256, 512, 1024, 2048 or 4096; Ethernet frames of 1500 bytes give 1024".into(),
    )
}

/// Such as `4096`, `64K` or `1.5GiB`.
pub fn bytes(text: &str) -> Result<u64, String> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text.trim()).ok();
    bytes
        .filter(|bytes| (1..=MAX_BYTES).contains(bytes))
        .ok_or("expected a size from 1 to 4G, such as 8, 64K or 16M".into())
}

/// The value of `--json`. As that may be left out, a filter that follows the flag would be taken for it.
pub fn report_path(path: PathBuf) -> Result<PathBuf, String> {
    let name = path.to_string_lossy();
    match (name.contains("::") || name.starts_with('@')) && !name.contains(['/', '.']) {
        true => {
            Err(format!("that is a filter; put it before --json, or write ./{name} for a file"))
        }
        false => Ok(path),
    }
}

/// As the compiler names it.
pub fn architecture(text: &str) -> Result<String, String> {
    // nvidia-smi gives a compute capability as 9.0.
    let text = &name(text).replace('.', "");
    let is_word = text.chars().all(|c| c.is_ascii_alphanumeric() || "_:+-".contains(c));
    match text.strip_prefix("sm_").unwrap_or(text) {
        number if is_word && number.starts_with(|c: char| c.is_ascii_digit()) => {
            Ok(format!("sm_{number}"))
        }
        name if is_word && name.starts_with("gfx") => Ok(name.into()),
        _ => Err("expected an architecture such as 90, sm_90 or gfx90a".into()),
    }
}

/// `I/N`, where `I` counts from 1.
pub fn shard(text: &str) -> Result<Shard, String> {
    let numbers = text.split_once('/').and_then(|(index, count)| {
        Some((index.trim().parse::<usize>().ok()?.checked_sub(1)?, count.trim().parse().ok()?))
    });
    let shard = numbers.map(|(index, count)| Shard { index, count });
    shard
        .filter(|it| it.index < it.count)
        .ok_or("expected I/N with I from 1 to N, such as 2/4".into())
}

/// nccl-tests' counts of GPUs and threads, of which a rank here has one.
pub fn one(text: &str) -> Result<u8, String> {
    (text == "1").then_some(1).ok_or("each rank has 1; start more ranks to use more GPUs".into())
}
