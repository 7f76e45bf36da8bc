//! Setting up and tearing down.

use gin_api::{Case, Fault, Resource, Resources, Result, Setting, Test};

use crate::scenario::{DONE, MI, SENT, carries_a_put, exchange, rail_case};

pub fn cases() -> Vec<Case> {
    vec![
        two_dev_comms(),
        fresh_state(),
        teardown_after_traffic(),
        repeat(),
        dev_comm_leaks(),
        no_leaks(),
    ]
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
    for resource in Resource::ALL {
        let history: Vec<_> = levels.iter().map(|usage| usage.of(resource)).collect();
        let rises = history.windows(2).filter(|pair| pair[1] > pair[0]).count();
        let leaks = history[CYCLES] > history[0] && rises > 1;
        t.check_no_leak(resource, !leaks, format!("{resource} grow with each cycle: {history:?}"));
    }
    Ok(())
}

fn no_leaks() -> Case {
    rail_case(
        "lifecycle::no_leaks",
        "Threads, descriptors, device memory and NIC registrations return to their warm level.",
    )
    .alias("Teardown_NoLeaks")
    // Whether a plugin survives being unloaded is for `lifecycle::repeat` to find.
    .setting(Setting::AtLeast("NCCL_NET_PLUGIN_REF_COUNT", 1))
    .setting(Setting::AtLeast("NCCL_GIN_PLUGIN_REF_COUNT", 1))
    .own_worker()
    .undisturbed()
    .rules([13])
    .catches([Fault::LeakWindow])
    .run(|t| leaks_nothing(t, whole_life))
}

fn repeat() -> Case {
    rail_case(
        "lifecycle::repeat",
        "Ten times over: communicator, windows, devComm, a put, teardown.",
    )
    .alias("Init_Destroy_Stress")
    .rules([2, 13])
    .own_worker()
    .catches([Fault::SpendCommunicators, Fault::DropTail])
    .run(|t| (0..10).try_for_each(|_| whole_life(t)))
}

fn dev_comm_leaks() -> Case {
    rail_case(
        "lifecycle::dev_comm_leaks",
        "Windows and devComms give their resources back while the communicator lives on.",
    )
    .own_communicator()
    .undisturbed()
    .rules([13])
    .catches([Fault::LeakWindow])
    .run(|t| {
        leaks_nothing(t, |t| {
            let gin = t.dev_comm(Resources::gin())?;
            carries_a_put(t, gin)?;
            t.release_all()
        })
    })
}

fn fresh_state() -> Case {
    rail_case(
        "lifecycle::fresh_state",
        "A new devComm's signals, counters and shadows are 0, whatever the last one held.",
    )
    .rules([7])
    .own_communicator()
    .catches([Fault::StaleCells])
    .run(|t| {
        let (src, dst) = t.src_and_dst(64)?;
        let old = t.dev_comm(Resources::gin())?;
        let mut k = t.script(old);
        k.put(t.next(), dst, src).signal(DONE).add(7).counter(SENT);
        k.raise_shadow(DONE, 3);
        k.wait(SENT, 1);
        k.wait(DONE, 7);
        k.expect(dst, src.of(t.prev()));
        t.run(k)?;
        t.destroy(old)?;

        let new = t.dev_comm(Resources::gin())?;
        let mut k = t.script(new);
        k.read_shadow(DONE, 0);
        t.run(k)
    })
}

fn two_dev_comms() -> Case {
    rail_case(
        "lifecycle::two_dev_comms",
        "Two devComms keep their cells apart, and one outlives the other.",
    )
    .rules([2, 7])
    .own_communicator()
    .catches([Fault::DoubleSignal])
    .run(|t| {
        let (src, dst) = t.src_and_dst(4 * 64)?;
        let (first, second) = (t.dev_comm(Resources::gin())?, t.dev_comm(Resources::gin())?);
        for (i, (gin, count)) in
            [(first, 1), (second, 1), (first, 2), (second, 2)].into_iter().enumerate()
        {
            if i == 3 {
                t.destroy(first)?;
            }
            let mut k = t.script(gin);
            exchange(t, &mut k, dst.slot(i, 64), src.slot(i, 64), count);
            t.run(k)?;
        }
        Ok(())
    })
}

fn teardown_after_traffic() -> Case {
    rail_case(
        "lifecycle::teardown_after_traffic",
        "A rank may tear down as soon as its own puts are flushed and its peer's have come.",
    )
    .rules([2, 5])
    .own_communicator()
    .catches([Fault::SignalBeforeData, Fault::HangAtClose])
    .run(|t| {
        for _ in 0..5 {
            let (src, dst) = t.src_and_dst(MI)?;
            let gin = t.dev_comm(Resources::gin())?;
            let mut k = t.script(gin);
            k.put(t.next(), dst, src).split(32, 2).signal(DONE);
            k.flush();
            k.wait(DONE, 64);
            k.expect(dst, src.of(t.prev()));
            k.reset(DONE);
            t.run_without_audit(k)?;
            t.destroy(gin)?;
            t.deregister(dst)?;
            t.deregister(src)?;
        }
        Ok(())
    })
}
