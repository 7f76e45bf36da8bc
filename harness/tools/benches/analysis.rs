//! How fast `check` analyses, and in how much memory. With paths, it replays those recordings instead.

use std::time::Instant;

use anyhow::Result;
use gin_preload::check::event::{Access, AccessKind, Event, Site, What, Window};
use gin_tools::check::analysis::Analysis;
use gin_tools::check::session::replay;

const ACCESSES: u64 = 2_000_000;
const WINDOW: u64 = 1 << 40;
const WINDOW_BYTES: u64 = 1 << 30;

fn report(name: &str, accesses: u64, start: Instant) -> Result<()> {
    let millions = accesses as f64 / start.elapsed().as_secs_f64() / 1e6;
    let peak = procfs::process::Process::myself()?.status()?.vmhwm.unwrap_or(0) >> 10;
    println!("{name}: {millions:.2} million accesses a second, at most {peak} MiB so far");
    Ok(())
}

/// `offset` gives where each access lies. Stores and loads take turns by the launch.
fn measure(name: &str, bytes: u32, mut offset: impl FnMut(u64) -> u64) -> Result<()> {
    let (mut analysis, start) = (Analysis::new(true), Instant::now());
    let window =
        Window { handle: 1, address: WINDOW, bytes: WINDOW_BYTES, alias: None, is_strict: false };
    analysis.take(&Event { process: 1, epoch: 0, what: What::Window(Box::new(window)) });
    for index in 0..ACCESSES {
        let (launch, address) = ((index >> 16) as u32, WINDOW + offset(index));
        let kind = if launch % 2 == 0 { AccessKind::Store } else { AccessKind::Load };
        let site = Site { function: 1, offset: launch % 2 };
        let access =
            Access { kind, address, bytes, site, launch, thread: index as u32 % 4096, repeats: 0 };
        analysis.take(&Event { process: 1, epoch: index >> 8, what: What::Access(access) });
    }
    report(name, analysis.outcome().accesses, start)
}

fn main() -> Result<()> {
    let paths: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    for path in &paths {
        let start = Instant::now();
        let outcome = replay(path.as_ref())?;
        report(path, outcome.accesses, start)?;
        println!("{}", serde_json::to_string(&outcome)?);
    }
    if paths.is_empty() {
        measure("64 blocks that stream", 512, |index| {
            (index % 64) * (1 << 20) + (index / 64 % 1024) * 512
        })?;
        let mut rng = fastrand::Rng::with_seed(1);
        measure("words at random", 4, |_| rng.u64(..WINDOW_BYTES / 4) * 4)?;
    }
    Ok(())
}
