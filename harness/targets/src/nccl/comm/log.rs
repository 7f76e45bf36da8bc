//! What the library's log says of GIN. The log is the worker's output, which starts anew with each case.

use std::fs;

use anyhow::{Context, Result};
use gin_api::{Backend, Log};

/// What comes before a backend's number. Each release prints at most one of these.
const NAMES_BACKEND: [&str; 2] = ["GIN/Plugin: Assigned plugin ", "devCommCreate: GIN backend "];
/// The two ways in which a collective runs on windows. Between nodes, both go through GIN's plugin.
const ON_WINDOWS: [&str; 2] = [" [Symmetric]: ", " [Hierarchical CE]: "];

pub(super) fn read() -> Result<Log> {
    // SAFETY: null stands for every open stream of the C library.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    let bytes = fs::read("/proc/self/fd/1").context("cannot read the library's log")?;
    Ok(parse(&String::from_utf8_lossy(&bytes)))
}

fn parse(text: &str) -> Log {
    let backend = |line: &str| {
        let rest = NAMES_BACKEND.iter().find_map(|start| line.split_once(start))?.1;
        rest.split_once("type ")?.1.split([' ', ':']).next()?.parse().ok().map(Backend)
    };
    Log {
        backends: text.lines().filter_map(backend).collect(),
        gin_collectives: ON_WINDOWS.iter().map(|mark| text.matches(mark).count()).sum(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_backend_in_use_and_a_collective_on_windows_count() {
        let log = parse(
            "a NCCL INFO GIN/Plugin: Skipping plugin x index 0 type 3: NCCL_GIN_TYPE=2 requested
             a NCCL INFO GIN/Plugin: Assigned plugin x type 2 to comm
             a NCCL INFO devCommCreate: GIN backend type 3: 8 signals
             a NCCL INFO AllGather: 64 Bytes -> Algo RING proto LL
             a NCCL INFO AllReduce [Symmetric]: 64 Bytes -> Kernel y",
        );
        assert_eq!((log.backends, log.gin_collectives), (vec![Backend::PROXY, Backend::GDAKI], 1));
    }
}
