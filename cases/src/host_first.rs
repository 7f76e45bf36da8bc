//! The part of the `host` group about a communicator's first calls to a peer, which the cases that
//! share a communicator never make.

use std::time::Duration;

use gin_api::{Case, Condition, Fault, Feature, Result, StreamWork, Test};

use crate::host_order::{MANY_PUTS_BYTES, many_puts};
use crate::host_ring::{Ring, host_case};
use crate::scenario::KI;

/// Far longer than a rank needs to queue its calls, even between two runs of its streams.
const LONG_WHILE: Duration = Duration::from_millis(200);

pub fn cases() -> Vec<Case> {
    let first = |id, summary| host_case(id, summary).own_communicator().ranks(2);
    vec![
        first(
            "host::first_put",
            "A communicator's first put to a peer sends what the kernel before it wrote.",
        )
        .catches([Fault::HostFirstPutEarly])
        .run(first_put),
        first(
            "host::group_behind_first_signal",
            "A group of 600 puts loses none while the first signal to that peer is still on its way.",
        )
        .needs(Feature::SoftNic)
        .catches([Fault::HostShortQueue])
        .run(group_behind_first_signal),
    ]
}

/// The very first call sets the library up, which can outlast the kernel. So a put to the rank
/// itself comes before.
fn after_set_up(t: &mut Test, bytes: u64) -> Result<Ring> {
    let ring = Ring::new(t, bytes)?;
    t.run_streams(Ring { next: t.rank(), prev: t.rank(), ..ring }.round(t, 1))?;
    Ok(ring)
}

fn first_put(t: &mut Test) -> Result<()> {
    let ring = after_set_up(t, 4 * KI)?;
    let (mut s, mut k) = (StreamWork::default(), t.script(ring.kernels));
    k.delay(LONG_WHILE);
    k.fill(ring.src, 2);
    s.kernel(k);
    s.put(ring.next, ring.dst, ring.src);
    ring.receive(t, &mut s, 1, 2);
    t.run_streams(s)
}

/// A library that keeps 256 requests in flight has one too many, if its stream did not wait for
/// the signal. A queue pair holds them all back behind that.
fn group_behind_first_signal(t: &mut Test) -> Result<()> {
    let ring = after_set_up(t, KI)?;
    let (mut s, for_puts) = (StreamWork::default(), Ring::new(t, MANY_PUTS_BYTES)?);
    t.set_nic(Condition::SlowLink { peer: ring.next, delay: LONG_WHILE });
    s.signal(ring.next);
    t.run_streams(s)?;
    t.set_nic(Condition::Healthy);
    many_puts(t, for_puts, true, 1)
}
