//! Failures that the library has to report.

use std::thread;
use std::time::{Duration, Instant};

use gin_api::{Case, Condition, Connection, Fault, Feature, Layout, Resources, Setting};

use crate::scenario::{is_refused, rail_case};

/// Neither soft NIC can have this backend.
const GPI: i32 = 4;

pub fn cases() -> Vec<Case> {
    let gin = Resources::gin();
    vec![
        nic_failure(),
        refused(
            "error::uninitialised_requirements",
            "Requirements that skipped their initializer are refused.",
            Resources { uninitialised: true, ..gin },
        )
        .needs(Feature::Properties),
        refused(
            "error::cells_without_connection",
            "Signals and counters without a GIN connection are refused.",
            Resources { connection: Connection::None, ..gin },
        )
        .needs(Feature::RailConnection),
        refused(
            "error::world_barrier_on_rail",
            "A world barrier on a rail connection is refused.",
            Resources { connection: Connection::Rail, worldBarriers: 1, ..gin },
        )
        .needs(Feature::WorldBarrier)
        .layout(Layout::Grid),
        refused(
            "error::zero_stride",
            "A custom stride of 0 is refused.",
            Resources { connection: Connection::Stride, ..gin },
        )
        .needs(Feature::CustomStride)
        .needs(Feature::FullConnection),
        refused(
            "error::absent_backend",
            "A backend that the NIC cannot have is refused.",
            Resources { backend: GPI, ..gin },
        )
        .needs(Feature::BackendChoice)
        .needs(Feature::SoftNic),
    ]
}

fn refused(id: &'static str, summary: &'static str, resources: Resources) -> Case {
    rail_case(id, summary)
        .own_worker()
        .rules([11])
        .catches([Fault::AcceptAnything])
        .run(move |t| is_refused(t, "the request", resources))
}

fn nic_failure() -> Case {
    const PATIENCE: Duration = Duration::from_secs(2);
    rail_case(
        "error::nic_failure",
        "A request that fails in the NIC becomes the communicator's asynchronous error.",
    )
    .needs(Feature::SoftNic)
    // Otherwise NCCL asks GDAKI's queue pairs only every 10 seconds.
    .setting(Setting::Forced("NCCL_GIN_ERROR_QUERY_SEC", 0))
    .own_worker()
    .rules([11])
    .catches([Fault::SwallowError])
    .run(|t| {
        let (src, dst) = t.src_and_dst(64)?;
        let gin = t.dev_comm(Resources::gin())?;
        let before = t.comm()?.async_error()?.map(|error| error.reason);
        t.check_eq("the asynchronous error before any failure", before, None);
        t.set_nic(Condition::Broken);
        let mut k = t.script(gin);
        k.put(t.next(), dst, src);
        t.run_without_audit(k)?;
        let deadline = Instant::now() + t.patience(PATIENCE);
        let mut reported = t.comm()?.async_error()?.is_some();
        while !reported && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(5));
            reported = t.comm()?.async_error()?.is_some();
        }
        t.check(
            reported,
            "a put failed in the NIC, but ncclCommGetAsyncError still gives ncclSuccess",
        );
        // A program and its watchdog both ask, and each has to learn of it.
        let is_forgotten = reported && t.comm()?.async_error()?.is_none();
        t.check(
            !is_forgotten,
            "ncclCommGetAsyncError told of the failure once, and then gave ncclSuccess",
        );
        t.abandon();
        Ok(())
    })
}
