//! A [`Recorder`] for each rank that the program starts, side by side in one file.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};
use gin_nic::trace::Recorder;
use memmap2::MmapOptions;

/// A multiple of every page size, with at least one byte to spare after the recorder.
const PLACE_BYTES: u64 = (size_of::<Recorder>() as u64 + 1).next_multiple_of(1 << 16);

/// Maps the recorder of `rank` for good. It is empty until a process of that rank records.
pub fn open(path: &Path, rank: usize) -> Result<&'static Recorder> {
    let file = File::options().read(true).write(true).open(path)?;
    let start = (rank as u64)
        .checked_mul(PLACE_BYTES)
        .with_context(|| format!("rank {rank} is out of range"))?;
    // Unlike setting the length, this cannot cut off what another rank has just added.
    file.write_all_at(&[0], start.saturating_add(PLACE_BYTES - 1))?;
    let map = MmapOptions::new().offset(start).len(size_of::<Recorder>()).map_raw(&file)?;
    // SAFETY: the mapping is page-aligned, large enough and leaked. A recorder is only atomics, which
    // allow any bits and any concurrent writer.
    Ok(unsafe { &*Box::leak(Box::new(map)).as_ptr().cast() })
}
