//! Variables that send GIN down another code path. Under each, the same short set of traffic runs.

use gin_api::Setting::Forced;
use gin_api::{
    Backend, BarrierKind, Case, DevComm, Fault, Feature, Resources, Result, Setting, StreamWork,
    Test,
};

use crate::context_sharing;
use crate::scenario::{DONE, KI, SENT, carries_a_put, exchange, plain_windows, rail_case, worded};
use crate::setup_forms::no_gin;
use crate::visibility::signal_releases;

/// Leaves the choice of a backend to the library, whatever the user has chosen.
pub const ANY_BACKEND: Setting = Forced("NCCL_GIN_TYPE", -1);
/// A thread of the library rings GDAKI's doorbells, as it does wherever the GPU cannot.
pub const CPU_DOORBELL: (&str, i64) = ("NCCL_GIN_GDAKI_NIC_HANDLER", 1);
/// GDAKI takes the GPU for one that may not see a get's bytes until a further request makes it.
const FORCED_MCST: (&str, i64) = ("NCCL_GDAKI_FORCE_MCST", 1);
const THREE_CONNECTIONS: (&str, i64) = ("NCCL_GIN_NCONNECTIONS", 3);
const TWO_THREADS: (&str, i64) = ("NCCL_GIN_PROXY_NTHREADS", 2);

/// Of one context: 8 by each of 32 threads, which is more than a small queue holds.
const REQUESTS: u64 = 256;
const CONTEXT_BYTES: u64 = 64 * REQUESTS;

pub fn cases() -> Vec<Case> {
    use Feature::{Connections, GdakiBackend, ProxyBackend, ProxyThreads, QueueTypes};
    let under = |[puts_id, gets_id]: [&'static str; 2], (variable, value), features: &[Feature]| {
        let case = |id, traffic| {
            let summary =
                worded(format!("With {variable}={value}, {traffic} work on every context."));
            let case = rail_case(id, summary).setting(Forced(variable, value));
            features.iter().fold(case.catches([Fault::DropTail]), |case, &it| case.needs(it))
        };
        [
            case(puts_id, "bursts of puts with signals and counters, and a barrier,")
                .rules([2, 5, 22])
                .run(puts),
            case(gets_id, "bursts of gets").needs(Feature::Get).rules([5, 22]).run(gets),
        ]
    };
    let mut cases = Vec::new();
    cases.extend(under(
        ["settings::connections", "settings::connections_get"],
        THREE_CONNECTIONS,
        &[Connections],
    ));
    cases.push(context_count());
    cases.extend(under(
        ["settings::proxy_threads", "settings::proxy_threads_get"],
        TWO_THREADS,
        &[ProxyBackend, ProxyThreads],
    ));
    cases.push(proxy_threads_recycled());
    cases.extend(under(
        ["settings::small_proxy_queue", "settings::small_proxy_queue_get"],
        ("NCCL_GIN_PROXY_QUEUE_SIZE", 8),
        &[ProxyBackend],
    ));
    cases.extend(under(
        ["settings::small_qp_depth", "settings::small_qp_depth_get"],
        ("NCCL_GIN_GDAKI_QP_DEPTH", 32),
        &[GdakiBackend],
    ));
    cases.push(gpu_doorbell());
    cases.extend(under(
        ["settings::cpu_doorbell", "settings::cpu_doorbell_get"],
        CPU_DOORBELL,
        &[GdakiBackend],
    ));
    cases.extend(under(
        ["settings::collapsed_queue", "settings::collapsed_queue_get"],
        ("NCCL_GIN_GDAKI_CQ_TYPE", 1),
        &[GdakiBackend, QueueTypes],
    ));
    cases.extend(under(
        ["settings::forced_mcst", "settings::forced_mcst_get"],
        FORCED_MCST,
        &[GdakiBackend, QueueTypes],
    ));
    cases.extend(flushes_with_forced_mcst());
    // Few real adapters can place writes out of order, and GDAKI does not start on the others.
    let out_of_order = under(
        ["settings::out_of_order", "settings::out_of_order_get"],
        ("NCCL_GIN_IB_OOO_OPT", 1),
        &[GdakiBackend, Feature::OutOfOrder, Feature::SoftNic],
    );
    cases.extend(out_of_order.map(Case::with_chaos));
    cases.extend(under(
        ["settings::no_gdr_flush", "settings::no_gdr_flush_get"],
        ("NCCL_GDR_FLUSH_DISABLE", 1),
        &[],
    ));
    cases.extend([queue_pairs(), any_backend(), two_backends()]);
    cases
}

fn four_contexts(t: &mut Test) -> Result<DevComm> {
    t.dev_comm(Resources { railBarriers: 1, ..Resources::contexts(4) })
}

fn puts(t: &mut Test) -> Result<()> {
    let gin = four_contexts(t)?;
    let (src, dst) = plain_windows(t, CONTEXT_BYTES * gin.contexts as u64)?;
    let mut k = t.script(gin);
    for i in 0..gin.contexts {
        let (src, dst) = (src.slot(i, CONTEXT_BYTES), dst.slot(i, CONTEXT_BYTES));
        k.block(i).context(i).put(t.next(), dst, src).signal(DONE).counter(SENT).split(32, 8);
        k.flush();
        k.fill(src, 1);
        k.wait(SENT, REQUESTS);
        k.wait(DONE, REQUESTS);
        k.expect(dst, src.of(t.prev()));
    }
    k.barrier(BarrierKind::Rail);
    t.run(k)
}

fn gets(t: &mut Test) -> Result<()> {
    let gin = four_contexts(t)?;
    let (src, dst) = plain_windows(t, CONTEXT_BYTES * gin.contexts as u64)?;
    let mut k = t.script(gin);
    for i in 0..gin.contexts {
        let (src, dst) = (src.slot(i, CONTEXT_BYTES), dst.slot(i, CONTEXT_BYTES));
        k.block(i).context(i).get(t.next(), dst, src).split(32, 8);
        k.flush();
        k.expect(dst, src.of(t.next()));
    }
    t.run(k)
}

/// Left to itself, the library falls back to the CPU in silence. A healthy cluster's driver may forbid
/// the GPU to ring, so only the suite's own adapter is held to this.
fn gpu_doorbell() -> Case {
    rail_case(
        "settings::gpu_doorbell",
        "With NCCL_GIN_GDAKI_NIC_HANDLER=2, which demands that the GPU rings, bursts of puts work.",
    )
    .setting(Forced(CPU_DOORBELL.0, 2))
    .needs(Feature::GdakiBackend)
    .needs(Feature::SoftNic)
    .rules([2, 5, 22])
    .catches([Fault::DropTail])
    .run(puts)
}

fn flushes_with_forced_mcst() -> [Case; 3] {
    let case = |id, summary| {
        let case = rail_case(id, summary).setting(Forced(FORCED_MCST.0, FORCED_MCST.1));
        let case = case.needs(Feature::GdakiBackend).needs(Feature::QueueTypes);
        case.needs(Feature::Get).rules([5, 22]).catches([Fault::DropTail])
    };
    [
        // `mutants --headers` breaks synchronisation only for cases that have kernels of their own.
        case(
            "settings::forced_mcst_own_kernel",
            "With NCCL_GDAKI_FORCE_MCST=1, the thread that flushed a get sees its bytes at once.",
        )
        .run(signal_releases),
        case(
            "settings::forced_mcst_sharing",
            "With NCCL_GDAKI_FORCE_MCST=1, gets have landed after a flush in each sharing mode.",
        )
        .needs(Feature::SharingModes)
        .contexts(3)
        .run(context_sharing::gets),
        case(
            "settings::forced_mcst_timed_flush",
            "With NCCL_GDAKI_FORCE_MCST=1, a get has landed after a timed flush.",
        )
        .needs(Feature::TimedWaits)
        .run(|t| {
            let (src, dst) = t.src_and_dst(4 * KI)?;
            let gin = t.dev_comm(Resources::gin())?;
            let mut k = t.script(gin);
            k.get(t.next(), dst, src);
            k.flush().in_time();
            k.expect(dst, src.of(t.next()));
            // So that nothing is left on its way when the case ends.
            k.flush();
            t.run(k)
        }),
    ]
}

fn context_count() -> Case {
    rail_case(
        "settings::context_count",
        "With three connections, a devComm that asks for four contexts reports six, and all work.",
    )
    .setting(Forced(THREE_CONNECTIONS.0, THREE_CONNECTIONS.1))
    .needs(Feature::Connections)
    .contexts(4)
    .rules([10, 22])
    .catches([Fault::UnroundedContexts])
    .run(|t| {
        let contexts = four_contexts(t)?.contexts;
        t.check_eq("ginContextCount", contexts, 6);
        puts(t)
    })
}

fn proxy_threads_recycled() -> Case {
    rail_case(
        "settings::proxy_threads_recycled",
        "Several proxy threads serve a devComm that follows one without GIN, or a destroyed one.",
    )
    .setting(Forced(TWO_THREADS.0, TWO_THREADS.1))
    .needs(Feature::ProxyBackend)
    .needs(Feature::ProxyThreads)
    .own_communicator()
    .rules([2, 13, 22])
    .catches([Fault::DropTail])
    .run(|t| {
        [no_gin, puts, puts].into_iter().try_for_each(|life| life(t).and_then(|()| t.release_all()))
    })
}

fn queue_pairs() -> Case {
    const PER_CONNECTION: usize = 16;
    rail_case(
        "settings::queue_pairs",
        "NCCL_IB_QPS_PER_CONNECTION, which is for collectives, does not multiply GIN's queue pairs.",
    )
    .setting(Forced("NCCL_IB_QPS_PER_CONNECTION", PER_CONNECTION as i64))
    .needs(Feature::OwnQueuePairCount)
    .needs(Feature::SoftNic)
    .own_worker()
    .rules([22])
    .catches([Fault::ExtraQueuePairs])
    .run(|t| {
        let before = t.queue_pairs_made();
        let gin = t.dev_comm(Resources { counters: 0, ..Resources::contexts(1) })?;
        let (made, connections) = (t.queue_pairs_made() - before, gin.contexts * t.ranks());
        let wrong = format!("a devComm made {made} queue pairs for {connections} connections");
        t.check(made < PER_CONNECTION * connections, wrong);
        carries_a_put(t, gin)
    })
}

fn choice_of_backends(id: &'static str, summary: &'static str) -> Case {
    let case = rail_case(id, summary).setting(ANY_BACKEND).needs(Feature::SeveralBackends);
    case.nodes(2).rules([2, 22]).catches([Fault::DropTail])
}

fn any_backend() -> Case {
    choice_of_backends(
        "settings::any_backend",
        "The backend that the library picks reaches other nodes.",
    )
    .run(|t| {
        let gin = t.dev_comm(Resources::gin())?;
        carries_a_put(t, gin)
    })
}

fn two_backends() -> Case {
    choice_of_backends(
        "settings::two_backends",
        "The proxy and a hardware backend carry puts between the same windows at the same time.",
    )
    .needs(Feature::BackendChoice)
    .run(|t| {
        let picked = t.dev_comm(Resources::gin())?;
        if Backend(picked.granted.backend) == Backend::PROXY {
            return t
                .skip_unsupported("needs a hardware backend; the library has only the proxy here");
        }
        let proxy = t.dev_comm(Resources { backend: Backend::PROXY.0, ..Resources::gin() })?;
        t.check_eq("the second devComm's backend", Backend(proxy.granted.backend), Backend::PROXY);
        let ((src, dst), mut s) = (t.src_and_dst(8 * KI)?, StreamWork::default());
        for (i, gin) in [picked, proxy].into_iter().enumerate() {
            let mut k = t.script(gin);
            exchange(t, &mut k, dst.slot(i, 4 * KI), src.slot(i, 4 * KI), 1);
            s.stream(i).kernel(k);
        }
        t.run_streams(s)
    })
}
