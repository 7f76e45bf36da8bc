//! Setting up and tearing down.

use gin_api::{Case, Resources, Result, Test};

use crate::scenario::carries_a_put;

pub fn cases() -> Vec<Case> {
    vec![no_leaks(), repeat()]
}

/// Windows, a devComm and a put on the current communicator, then a new communicator.
fn whole_life(t: &mut Test) -> Result<()> {
    let gin = t.dev_comm(Resources::gin())?;
    carries_a_put(t, gin)?;
    t.reconnect()
}

/// A resource leaks if `cycle` keeps raising it. One rise alone can be a cache that fills, or
/// another process on the GPU.
fn leaks_nothing(t: &mut Test, cycle: fn(&mut Test) -> Result<()>) -> Result<()> {
    const CYCLES: usize = 3;
    cycle(t)?;
    let mut levels = vec![t.usage()?];
    for _ in 0..CYCLES {
        cycle(t)?;
        levels.push(t.usage()?);
    }
    for (kind, (name, warm)) in levels[0].into_iter().enumerate() {
        let history: Vec<_> = levels.iter().map(|usage| usage[kind].1).collect();
        let rises = history.windows(2).filter(|pair| pair[1] > pair[0]).count();
        let leaks = history[CYCLES] > warm && rises > 1;
        t.check_no_leak(!leaks, format!("{name} grow with each cycle: {history:?}"));
    }
    Ok(())
}

fn no_leaks() -> Case {
    Case::new("lifecycle::no_leaks", "Threads, descriptors, device memory and NIC registrations return to their warmed-up level.")
        .alias("Teardown_NoLeaks")
        .own_worker()
        .run(|t| leaks_nothing(t, whole_life))
}

fn repeat() -> Case {
    Case::new(
        "lifecycle::repeat",
        "Ten times over: communicator, windows, devComm, a put, teardown.",
    )
    .alias("Init_Destroy_Stress")
    .rules([2])
    .own_worker()
    .run(|t| (0..10).try_for_each(|_| whole_life(t)))
}
