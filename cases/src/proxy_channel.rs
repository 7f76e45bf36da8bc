//! The requests that NVSHMEM's API makes of a proxy and GIN does not: scalars, ordering and the global
//! exit, from many threads at once.

use gin_api::kernel::{Answer, Order, Peer};
use gin_api::shmem::Flags;
use gin_api::{Api, Case, Fault, Feature, Result, Test};

use crate::shmem::order::{Announcement, Writes, announce};
use crate::shmem::scalar::{UNSIGNED, move_scalars};
use crate::shmem::scene::{Direction, Part, Shape};

gin_api::include_kernels!("proxy_channel.cu");

pub fn cases() -> Vec<Case> {
    // Fewer than the reference's proxy keeps in flight, or the flag would queue behind them anyway.
    let puts = |order, by_signal| Announcement {
        writes: Writes::Puts,
        count: 256,
        by_all: true,
        order,
        by_signal,
    };
    vec![
        case(
            "proxy::inline_widths",
            "Inline puts of 1, 2, 4 and 8 bytes from 2048 threads share the ring.",
            23,
        )
        .catches([Fault::TruncateInline, Fault::Overrun])
        .run(|t| {
            move_scalars(t, Direction::Put, &UNSIGNED, |_, width| Shape::in_a_row(512, width))
        }),
        case(
            "proxy::scalar_get",
            "2048 threads each read their own scalar, through far fewer reply slots.",
            23,
        )
        .catches([Fault::FlipBit])
        .run(|t| read_scalars(t, |_, width| Shape::in_a_row(512, width).reversed())),
        case("proxy::warp_get", "Many warps that read consecutive scalars each get their own.", 23)
            .catches([Fault::SwapReplies])
            .run(|t| read_scalars(t, |_, width| Shape::in_a_row(512, width))),
        case(
            "proxy::combined_warp_get",
            "A warp that reads consecutive scalars makes one transfer.",
            15,
        )
        .needs(Feature::Channel)
        .catches([Fault::NeverCombine])
        .run(|t| {
            let (src, alone) =
                (t.symmetric("src", 8 * 64)?, Answer("the threads that read alone", 0));
            t.run_kernel(CountLoneGets { src, alone, next: Peer(t.next()) })
        }),
        case(
            "proxy::scattered_warp_get",
            "A warp that reads every other scalar gets each right.",
            23,
        )
        .catches([Fault::FlipBit, Fault::AlwaysCombine])
        .run(|t| {
            read_scalars(t, |_, width| Shape::of((0..64).map(|i| Part::at(2 * i * width, width))))
        }),
        case("proxy::fence", "A signal after a fence follows the puts of 256 threads.", 27)
            .catches([Fault::NoopOrder])
            .run(move |t| announce(t, puts(Order::Fence, true))),
        case("proxy::quiet", "After a quiet, the puts of 256 threads have reached their peer.", 27)
            .catches([Fault::NoopQuiet])
            .run(move |t| announce(t, puts(Order::Quiet, true))),
        case(
            "proxy::make_visible",
            "Data that has arrived can be read once a test has seen its flag.",
            26,
        )
        .catches([Fault::DropTail])
        .run(move |t| announce(t, puts(Order::Quiet, false))),
        // NVSHMEM's ends the processes, which a worker cannot tell from a crash.
        case(
            "proxy::global_exit",
            "One rank's exit ends every rank's waits, and each learns its status.",
            15,
        )
        .needs(Feature::Channel)
        .ranks(2)
        .catches([Fault::LocalExit])
        .run(global_exit),
    ]
}

fn case(id: &'static str, summary: &'static str, rule: u8) -> Case {
    Case::new(id, summary).of_api(Api::Shmem).rules([rule])
}

fn read_scalars(t: &mut Test, shape: fn(&Test, u64) -> Shape) -> Result<()> {
    move_scalars(t, Direction::Get, &UNSIGNED, shape)
}

fn global_exit(t: &mut Test) -> Result<()> {
    let (never, last) = (Flags { sender: None, ..t.flags(1, 0, 1)? }, t.ranks() - 1);
    let mut k = t.shmem_script()?;
    k.kernel(ExitOrWait { exits: false, status: 0, never });
    if t.rank() == last {
        k.block(1).kernel(ExitOrWait { exits: true, status: 42, never });
    }
    t.run_without_audit(k)?;
    let expected = format!("rank {last} asked for a global exit with status 42");
    let error = t.comm()?.async_error()?.map(|error| error.reason);
    t.check_eq("the communicator's error", error, Some(expected));
    Ok(())
}
