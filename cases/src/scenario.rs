//! Pieces that several groups share.

use std::time::Duration;

use gin_api::{
    Case, Cell, Coop, DevComm, Entry, GinUse, Refusal, Resources, Result, Script, Setting, Span,
    Team, Test, WindowFlags, counter, signal,
};

/// The cells that a case uses unless it is about others. Each has an untouched neighbour on both
/// sides.
pub const DONE: Cell = signal(1);
pub const REPLY: Cell = signal(2);
pub const SENT: Cell = counter(1);

/// One way of entering a barrier.
pub type Enter = fn(&mut Script) -> &mut Entry;

pub const KI: u64 = 1 << 10;
pub const MI: u64 = 1 << 20;

/// Long enough for a peer to get ahead, even one that takes turns with this rank on a GPU.
pub const HEAD_START: Duration = Duration::from_millis(15);

/// The size of a block in the kernels that use `uneven.h`.
pub const UNEVEN_THREADS: u32 = 192;

/// A case whose ranks reach only their own rail, so that it runs on a fabric of rails too.
pub fn rail_case(id: &'static str, summary: &'static str) -> Case {
    Case::new(id, summary).uses(GinUse::Rail)
}

/// Puts `src` into the next rank's `dst` with a signal, then waits until the signal from the rank
/// before is at `count` and checks what came.
pub fn exchange(t: &Test, k: &mut Script, dst: Span, src: Span, count: u64) {
    k.put(t.next(), dst, src).signal(DONE);
    k.wait(DONE, count);
    k.expect(dst, src.of(t.prev()));
}

/// One [`exchange`] of 4 KiB between new windows, on a devComm whose `DONE` is still 0.
pub fn carries_a_put(t: &mut Test, gin: DevComm) -> Result<()> {
    let (src, dst) = t.src_and_dst(4 * KI)?;
    let mut k = t.script(gin);
    exchange(t, &mut k, dst, src, 1);
    t.run(k)
}

/// Ids above 65535 need more than the default pools of the releases that have pools.
pub fn with_large_pools(case: Case) -> Case {
    case.setting(Setting::AtLeast("NCCL_GIN_SIGNAL_POOL_SIZE", 1 << 18))
        .setting(Setting::AtLeast("NCCL_GIN_COUNTER_POOL_SIZE", 1 << 18))
}

/// The library must turn `resources` down, and blame the caller for it.
pub fn is_refused(t: &mut Test, what: &str, resources: Resources) -> Result<()> {
    let answer = t.dev_comm(resources);
    check_refusal(t, what, answer);
    t.abandon();
    Ok(())
}

/// `answer` must be a refusal that blames the caller. Says whether it is.
pub fn check_refusal<T>(t: &mut Test, what: &str, answer: Result<T>) -> bool {
    let answer = match answer {
        Ok(_) => Err("was granted".to_owned()),
        Err(error) if error.downcast_ref().is_some_and(Refusal::blames_caller) => Ok(()),
        Err(error) => Err(format!("gave: {error}")),
    };
    let wrong = answer
        .as_ref()
        .err()
        .map(|answer| format!("{what} {answer}; expected ncclInvalidUsage or ncclInvalidArgument"));
    t.check(answer.is_ok(), wrong.unwrap_or_default());
    answer.is_ok()
}

/// For a request that the library may turn down, if it blames the caller. That ends the case.
pub fn granted_or_refused<T>(t: &mut Test, what: &str, answer: Result<T>) -> Option<T> {
    if answer.is_ok() {
        return answer.ok();
    }
    check_refusal(t, what, answer);
    t.abandon();
    None
}

/// A devComm for kernels that make no call of GIN.
pub fn without_gin() -> Resources {
    Resources { lsaBarriers: 1, ..Resources::default() }
}

pub const COOPS: [Coop; 3] = [Coop::Thread, Coop::Warp, Coop::Block];

/// For windows of 16 KiB: a destination and a source of `bytes` bytes at each pair of offsets
/// below 16, each pair in a slot of its own.
pub fn every_alignment(dst: Span, src: Span, bytes: u64) -> Vec<(Span, Span)> {
    (0..256).map(|i| (dst.at(64 * i + i / 16, bytes), src.at(64 * i + i % 16, bytes))).collect()
}

/// A new devComm carries a put to the next rank of `team`.
pub fn put_within(t: &mut Test, team: Team, resources: Resources) -> Result<()> {
    let members = t.gin_host()?.team(team);
    let (src, dst) = t.src_and_dst(4 * KI)?;
    let gin = t.dev_comm(resources)?;
    let before = (members.rank + members.size - 1) % members.size;
    let from = (members.worldRankOfFirst + before * members.stride) as usize;
    let mut k = t.script(gin);
    k.put(((members.rank + 1) % members.size) as usize, dst, src).team(team).signal(DONE);
    k.wait(DONE, 1).peer(from);
    k.expect(dst, src.of(from));
    t.run(k)
}

/// Checks the puts from the rank before, which carried no signal: in the kernel after a strong
/// signal, or from the host where there are no strong signals.
pub fn settle(t: &Test, k: &mut Script, puts: &[(Span, Span)], count: u64) {
    let is_announced = t.support().strong_signals;
    if is_announced {
        k.signal(t.next(), DONE);
        k.wait(DONE, count);
    }
    for &(dst, src) in puts {
        if is_announced {
            k.expect(dst, src.of(t.prev()));
        } else {
            k.expect_eventually(dst, src.of(t.prev()));
        }
    }
}

/// GIN with `count` barriers in each pool that the connection allows.
pub fn every_barrier(t: &Test, count: i32) -> Resources {
    Resources {
        hybridBarriers: count,
        lsaBarriers: count,
        railBarriers: count,
        worldBarriers: if t.support().full_connection { count } else { 0 },
        ownBarriers: count,
        ..Resources::gin()
    }
}

/// Windows named `src` and `dst` that are not for collectives. Registering one that is can make
/// the library enable GIN for itself, and take contexts.
pub fn plain_windows(t: &mut Test, bytes: u64) -> Result<(Span, Span)> {
    Ok((
        t.window_with("src", bytes, WindowFlags::Default)?,
        t.window_with("dst", bytes, WindowFlags::Default)?,
    ))
}

/// A summary that is put together, for one of several cases with the same body.
pub fn worded(summary: String) -> &'static str {
    summary.leak()
}
