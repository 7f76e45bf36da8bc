//! A barrier step as statements of CUDA.

use gin_kernels::abi::{BarrierKind, Fence, Form, Step};

const ORDER: &str = "cuda::memory_order_acq_rel";

/// `gin` is the step's context, and `coop` the type of its coop.
pub fn barrier(step: &Step, gin: &str, coop: &str) -> Vec<String> {
    use BarrierKind::*;
    let contexts = if step.allContexts { "ncclGinAllContexts(comm)" } else { gin };
    let (class, which) = match step.barrier {
        Lsa => ("ncclLsaBarrier", "comm, ncclTeamTagLsa()".into()),
        OwnLsa => ("ncclLsaBarrier", "comm, ncclTeamLsa(comm), listed.lsaBarrier".into()),
        Rail => ("ncclGinBarrier", format!("{contexts}, ncclTeamTagRail()")),
        World => ("ncclGinBarrier", format!("{contexts}, ncclTeamTagWorld()")),
        OwnWorld => ("ncclGinBarrier", format!("{contexts}, world, listed.worldBarrier")),
        Hybrid => ("ncclBarrier", format!("ncclTeamTagWorld(), {gin}")),
        HybridRail => ("ncclBarrier", format!("ncclTeamTagRail(), {gin}")),
        HybridLsa => ("ncclBarrier", "ncclTeamTagLsa(), comm".into()),
        OwnHybrid => (
            "ncclBarrier",
            format!(
                "ncclTeamLsa(comm), ncclTeamRail(comm), {gin}, listed.lsaBarrier, listed.railBarrier"
            ),
        ),
    };
    let is_local = matches!(step.barrier, Lsa | OwnLsa);
    let fence = match step.fence {
        _ if is_local || step.form == Form::DefaultFence => "",
        Fence::None => ", kNoFence",
        Fence::Put => ", ncclGinFenceLevel::Put",
        Fence::Get => ", ncclGinFenceLevel::Get",
        Fence::PutAndGet => ", ncclGinFenceLevel::Put | ncclGinFenceLevel::Get",
    };
    let (arguments, cycles) = (format!("{coop}(), {which}, {}", step.index), step.duration);
    let sync = |on: &str, rest: &str| format!("{on}.sync({coop}(), {ORDER}{rest})");
    let calls = match step.form {
        Form::Function => return vec![format!("{class}({arguments}, {ORDER}{fence});")],
        Form::Timed => {
            vec![format!("noteResult({})", sync("session", &format!("{fence}, {cycles}")))]
        }
        Form::Split if is_local => {
            let wait = format!("session.wait({coop}(), cuda::memory_order_acquire");
            let wait =
                if cycles > 0 { format!("noteResult({wait}, {cycles}))") } else { wait + ")" };
            vec![format!("session.arrive({coop}(), cuda::memory_order_release)"), wait]
        }
        Form::Split => vec![sync("session.lsaBarrier()", ""), sync("session.ginBarrier()", fence)],
        _ => vec![sync("session", fence)],
    };
    let session = format!("  {class}Session<{coop}> session{{{arguments}}};");
    ["{".into(), session]
        .into_iter()
        .chain(calls.iter().map(|it| format!("  {it};")))
        .chain(["}".into()])
        .collect()
}
