//! Registering windows, and pointers into them.

use gin_api::{
    BarrierKind, Case, Fault, Feature, GinUse, Layout, PointerKind, Query, Resources, Result, Span,
    Team, Test, WindowFlags,
};

use crate::scenario::{KI, carries_a_put, exchange, plain_windows, rail_case, worded};

pub fn cases() -> Vec<Case> {
    vec![
        after_dev_comm(),
        two_in_one_allocation(),
        reregistered(),
        flagged("window::default_flags", "NCCL_WIN_DEFAULT", WindowFlags::Default),
        flagged("window::strict_ordering", "NCCL_WIN_STRICT_ORDERING", WindowFlags::StrictOrdering)
            .needs(Feature::VaSignals),
        flagged("window::gin_only", "NCCL_WIN_GIN_ONLY", WindowFlags::GinOnly)
            .needs(Feature::GinOnlyWindows),
        sym_ptr_arithmetic(),
        device_pointers(),
        host_pointers(),
        before_dev_comm(),
        null_handle(),
    ]
}

fn before_dev_comm() -> Case {
    rail_case(
        "window::before_dev_comm",
        "Windows that were registered before GIN was first enabled carry a put.",
    )
    .rules([2])
    .own_communicator()
    .catches([Fault::ShiftOffset])
    .run(|t| {
        let (src, dst) = plain_windows(t, 4 * KI)?;
        one_exchange(t, dst, src)
    })
}

fn one_exchange(t: &mut Test, dst: Span, src: Span) -> Result<()> {
    let gin = t.dev_comm(Resources::gin())?;
    let mut k = t.script(gin);
    exchange(t, &mut k, dst, src, 1);
    t.run(k)
}

fn after_dev_comm() -> Case {
    rail_case(
        "window::after_dev_comm",
        "Windows that were registered after the devComm was made carry a put.",
    )
    .rules([2])
    .catches([Fault::ShiftOffset])
    .run(|t| {
        let gin = t.dev_comm(Resources::gin())?;
        carries_a_put(t, gin)
    })
}

fn two_in_one_allocation() -> Case {
    rail_case(
        "window::two_in_one_allocation",
        "Two windows in one allocation stay apart, and one outlives the other.",
    )
    .rules([2])
    .catches([Fault::ShiftOffset, Fault::Overrun])
    .run(|t| {
        let (src, allocation) = (t.window("src", 4 * KI)?, t.allocate(16 * KI)?);
        let first = t.register("first", allocation, 0..4 * KI, WindowFlags::Symmetric)?;
        let second = t.register("second", allocation, 8 * KI..12 * KI, WindowFlags::Symmetric)?;
        one_exchange(t, second.at(0, KI), first.at(KI, KI))?;
        one_exchange(t, first.at(0, KI), second.at(2 * KI, KI))?;
        t.deregister(first)?;
        one_exchange(t, second, src)
    })
}

fn reregistered() -> Case {
    rail_case(
        "window::reregistered",
        "The same memory is registered, used and deregistered 20 times over.",
    )
    .rules([2])
    .catches([Fault::ShiftOffset])
    .run(|t| {
        let (src, allocation) = (t.window("src", 20 * 64)?, t.allocate(12 * KI)?);
        let gin = t.dev_comm(Resources::gin())?;
        for round in 0..20 {
            let dst = t.register("dst", allocation, 4 * KI..8 * KI, WindowFlags::Symmetric)?;
            let mut k = t.script(gin);
            exchange(t, &mut k, dst.slot(round, 64), src.slot(round, 64), round as u64 + 1);
            t.run(k)?;
            t.deregister(dst)?;
        }
        Ok(())
    })
}

fn flagged(id: &'static str, name: &str, flags: WindowFlags) -> Case {
    rail_case(id, worded(format!("Windows registered with {name} carry a put.")))
        .rules([2])
        .catches([Fault::ShiftOffset])
        .run(move |t| {
            let (src, dst) =
                (t.window_with("src", 4 * KI, flags)?, t.window_with("dst", 4 * KI, flags)?);
            one_exchange(t, dst, src)
        })
}

fn null_handle() -> Case {
    Case::new(
        "window::null_handle",
        "Registering nothing is an error or gives a null handle, never a window.",
    )
    .uses(GinUse::WindowsOnly)
    .own_worker()
    .rules([11])
    .catches([Fault::AcceptAnything])
    .run(|t| {
        let handle = t.gin_host()?.register(0, 0, WindowFlags::Symmetric).unwrap_or(0);
        t.check_eq("the handle of a window of no memory", handle, 0);
        t.abandon();
        Ok(())
    })
}

fn sym_ptr_arithmetic() -> Case {
    Case::new("window::sym_ptr_arithmetic", "ncclSymPtr moves, subtracts and compares in elements.")
        .uses(GinUse::WindowsOnly)
        .rules([12])
        .catches([Fault::ByteSymPtr])
        .run(|t| {
            // Six compound assignments and one binary operator each move 3 elements of 4 bytes.
            const MOVED: u64 = 7 * 3 * 4;
            let (one, other) = t.src_and_dst(KI)?;
            let (here, further) = (one.at(400, 4), one.at(440, 4));
            let gin = t.dev_comm(Resources::default())?;
            let mut k = t.script(gin);
            k.query(Query::SymPtrForward).about(here, here).arguments(3, 0).gives(400 + MOVED);
            k.query(Query::SymPtrBackward).about(here, here).arguments(3, 0).gives(400 - MOVED);
            k.query(Query::SymPtrDistance).about(further, here).gives(10);
            k.query(Query::SymPtrDistance).about(here, further).gives(-10i64 as u64);
            for (second, both_operators) in [(here, 0b11), (further, 0), (other.at(400, 4), 0)] {
                k.query(Query::SymPtrEqual).about(here, second).gives(both_operators);
            }
            t.run(k)
        })
}

fn device_pointers() -> Case {
    use PointerKind::{InTeam, Lsa, SymInTeam, SymLsa, SymWorld, World};
    Case::new(
        "window::device_pointers",
        "Each way of getting a pointer into a local peer's window reaches it.",
    )
    .uses(GinUse::WindowsOnly)
    .layout(Layout::Packed)
    .rules([12])
    .catches([Fault::SkewPointer])
    .run(|t| {
        let (src, dst) = t.src_and_dst(6 * 64)?;
        let gin = t.dev_comm(Resources { lsaBarriers: 1, ..Resources::default() })?;
        let node = t.gin_host()?.team(Team::Lsa);
        let (to, from) = ((node.rank + 1) % node.size, (node.rank + node.size - 1) % node.size);
        let mut k = t.script(gin);
        for (i, kind) in [Lsa, World, InTeam, SymLsa, SymWorld, SymInTeam].into_iter().enumerate() {
            k.store(to as usize, dst.slot(i, 64), src.slot(i, 64)).team(Team::Lsa).through(kind);
        }
        k.barrier(BarrierKind::Lsa);
        k.expect(dst, src.of((node.worldRankOfFirst + from) as usize));
        t.run(k)
    })
}

fn host_pointers() -> Case {
    Case::new(
        "window::host_pointers",
        "The host's pointers into local peers' windows are the kernel's.",
    )
    .needs(Feature::HostPointers)
    .uses(GinUse::WindowsOnly)
    .layout(Layout::Mixed)
    .rules([12])
    .catches([Fault::SkewPointer])
    .run(|t| {
        let place = t.window("window", KI)?.at(72, 8);
        let gin = t.dev_comm(Resources::default())?;
        let node = t.gin_host()?.team(Team::Lsa);
        let mut k = t.script(gin);
        for peer in 0..node.size as usize {
            for (kind, number) in [
                (PointerKind::Lsa, peer),
                (PointerKind::World, node.worldRankOfFirst as usize + peer),
            ] {
                let on_host = t.peer_pointer(place, kind, number)?;
                k.query(Query::Pointer)
                    .about(place, place)
                    .team(Team::Lsa)
                    .peer(peer)
                    .gives(on_host);
            }
        }
        t.run(k)
    })
}
