//! GIN on communicators that are split, shrunk, grown, side by side, non-blocking, suspended or aborted.

use gin_api::{Case, CommOptions, Fault, Feature, Layout, Resources, Result, Split, Test};

use crate::scenario::{DONE, KI, carries_a_put, exchange, rail_case};

pub fn cases() -> Vec<Case> {
    let shared = CommOptions { sharesWithSplits: true, ..CommOptions::default() };
    let shrink_share = CommOptions { sharesWithShrinks: true, ..CommOptions::default() };
    vec![
        split("comm::split", "A split that reverses the ranks has its own GIN.", Split::Reversed)
            .catches([Fault::SplitKeepsOrder]),
        split("comm::split_halves", "The even and the odd ranks each have GIN.", Split::Alternate)
            .ranks(4)
            .catches([Fault::WrongPeer]),
        split("comm::split_by_node", "The ranks of each node have their own GIN.", Split::ByNode)
            .layout(Layout::Grid)
            .catches([Fault::WrongPeer]),
        split("comm::split_shared", "A split that shares resources has GIN too.", Split::Same)
            .communicator(shared)
            .catches([Fault::DoubleSignal]),
        split(
            "comm::split_shared_reversed",
            "A split that shares resources and reverses the ranks has GIN in its own order.",
            Split::Reversed,
        )
        .communicator(shared)
        .catches([Fault::SplitKeepsOrder]),
        comm_case("comm::two_at_once", "Two communicators keep their windows and signals apart.")
            .catches([Fault::DoubleSignal])
            .run(|t| beside_another(t, None)),
        non_blocking(
            "comm::non_blocking",
            "On a non-blocking communicator, windows and a devComm are ready once ncclCommGetAsyncError says so.",
            true,
        ),
        non_blocking(
            "comm::non_blocking_result",
            "On a non-blocking communicator, a set-up call that returns ncclSuccess is complete.",
            false,
        ),
        abort(),
        shrunk(
            "comm::shrink",
            "A communicator that has shrunk has GIN among the ranks that are left.",
            Shrink::Plain,
        ),
        shrunk(
            "comm::shrink_abort",
            "A communicator that has shrunk with NCCL_SHRINK_ABORT has GIN too.",
            Shrink::Aborting,
        ),
        shrunk(
            "comm::shrink_shared",
            "With shrinkShare, a communicator that has shrunk has GIN in its own order of ranks.",
            Shrink::Plain,
        )
        .communicator(shrink_share),
        shrunk(
            "comm::shrink_shared_abort",
            "NCCL_SHRINK_ABORT outranks shrinkShare, and the new communicator has GIN of its own.",
            Shrink::Aborting,
        )
        .communicator(shrink_share),
        shrunk(
            "comm::shrink_after_revoke",
            "A revoked communicator can shrink, even with shrinkShare, and the new one has GIN.",
            Shrink::AfterRevoke,
        )
        .needs(Feature::Recovery)
        .communicator(shrink_share),
        recovered("comm::grow", "A communicator that has grown has GIN with its new ranks.")
            .nodes(2)
            .run(|t| t.with_grown(|_, grown| carries_two_puts(grown))),
        split_after_revoke(
            "comm::split_after_revoke",
            "A communicator that has used GIN can be revoked, and its split has GIN.",
        ),
        split_after_revoke(
            "comm::split_shared_after_revoke",
            "A revoke outranks splitShare, and the split has GIN of its own.",
        )
        .communicator(shared),
        suspended(),
    ]
}

fn comm_case(id: &'static str, summary: &'static str) -> Case {
    rail_case(id, summary).needs(Feature::Communicators).rules([2, 21])
}

fn split(id: &'static str, summary: &'static str, how: Split) -> Case {
    comm_case(id, summary).run(move |t| beside_another(t, Some(how)))
}

/// The first communicator carries a put before the second is made, between its puts, and after it
/// has gone.
fn beside_another(t: &mut Test, split: Option<Split>) -> Result<()> {
    let mut first = puts_on(t)?;
    first(t)?;
    let take_turns = |t: &mut Test, other: &mut Test| {
        let mut second = puts_on(other)?;
        second(other)?;
        first(t)?;
        second(other)
    };
    match split {
        Some(how) => t.with_split(how, take_turns),
        None => t.with_second_communicator(take_turns),
    }?;
    first(t)
}

/// Makes windows and a devComm, and gives what carries one more put on them.
fn puts_on(t: &mut Test) -> Result<impl FnMut(&mut Test) -> Result<()> + use<>> {
    let ((src, dst), gin) = (t.src_and_dst(4 * KI)?, t.dev_comm(Resources::gin())?);
    let mut count = 0;
    Ok(move |t: &mut Test| {
        let mut k = t.script(gin);
        exchange(t, &mut k, dst.slot(count, KI), src.slot(count, KI), count as u64 + 1);
        count += 1;
        t.run(k)
    })
}

fn carries_two_puts(t: &mut Test) -> Result<()> {
    let mut put = puts_on(t)?;
    put(t).and_then(|()| put(t))
}

fn recovered(id: &'static str, summary: &'static str) -> Case {
    comm_case(id, summary).needs(Feature::Recovery).catches([Fault::DoubleSignal])
}

fn split_after_revoke(id: &'static str, summary: &'static str) -> Case {
    recovered(id, summary).own_communicator().run(|t| {
        carries_two_puts(t)?;
        t.revoke()?;
        t.with_split(Split::Reversed, |_, split| carries_two_puts(split))
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Shrink {
    Plain,
    Aborting,
    AfterRevoke,
}

/// The parent has used GIN, and does not afterwards.
fn shrunk(id: &'static str, summary: &'static str, how: Shrink) -> Case {
    comm_case(id, summary).own_communicator().ranks(4).catches([Fault::WrongPeer]).run(move |t| {
        carries_two_puts(t)?;
        if how == Shrink::AfterRevoke { t.revoke() } else { t.release_all() }?;
        t.with_shrunk(how == Shrink::Aborting, |_, shrunk| carries_two_puts(shrunk))
    })
}

fn suspended() -> Case {
    comm_case(
        "comm::resume",
        "Windows, signals and a devComm are as they were after a suspend and a resume.",
    )
    .needs(Feature::Suspension)
    .own_communicator()
    .catches([Fault::ResumeClears])
    .run(|t| {
        let mut put = puts_on(t)?;
        put(t)?;
        t.suspend_and_resume()?;
        put(t)
    })
}

fn non_blocking(id: &'static str, summary: &'static str, always_asks: bool) -> Case {
    let options =
        CommOptions { nonBlocking: true, alwaysAsks: always_asks, ..CommOptions::default() };
    comm_case(id, summary).communicator(options).catches([Fault::EarlyReady]).run(|t| {
        let gin = t.dev_comm(Resources::gin())?;
        carries_a_put(t, gin)
    })
}

fn abort() -> Case {
    comm_case("comm::abort", "An abort returns, and ends a kernel that waits for a signal.")
        .needs(Feature::Abort)
        .own_worker()
        .catches([Fault::IgnoreAbort])
        .run(|t| {
            let gin = t.dev_comm(Resources::gin())?;
            carries_a_put(t, gin)?;
            let mut k = t.script(gin);
            k.wait(DONE, 2);
            t.abort_during(k)
        })
}
