//! Workers rehearse whatever is selected, so every case has to stand a rehearsal.

use gin_api::kernel::{Argument, DeviceCode, Kernel, KernelCall, Peer};
use gin_api::{Case, GinUse, Layout, Placement, Resources, Script, Support, signal};
use gin_worker::rehearsal::{Rehearsal, node_size};

#[test]
fn every_case_can_be_rehearsed_on_every_rank_of_any_small_job() {
    let mut limited = Support::default();
    (limited.full_connection, limited.strong_signals, limited.va_signals) = (false, false, false);
    for (case, ranks) in
        gin_cases::all().iter().flat_map(|case| [1, 2, 3, 4, 8].map(|it| (case, it)))
    {
        let (needs, node_size) = (&case.needs, node_size(case, ranks));
        let is_planned = ranks >= needs.ranks.max(needs.hosts)
            && ranks / node_size >= needs.nodes
            && (needs.layout != Layout::Grid || node_size == 2);
        if is_planned {
            Rehearsal::of_job(case, ranks, 1).unwrap();
        }
        if is_planned && needs.features.is_empty() && needs.gin != GinUse::Full {
            let placement = Placement { rank: ranks - 1, ranks, node_size, host_stride: 1 };
            Rehearsal::of(case, placement, limited).unwrap();
        }
    }
}

fn code_of(case: &Case) -> anyhow::Result<Vec<DeviceCode>> {
    let mut code = Vec::new();
    Rehearsal::of_job(case, 2, 1)?.iter().for_each(|it| it.add_code_to(&mut code));
    Ok(code)
}

#[test]
fn a_rehearsal_finds_the_families_and_kernels_of_a_case() {
    let cases = gin_cases::all();
    let name = |code: DeviceCode| match code {
        DeviceCode::Family(family) => family.handlers()[0],
        DeviceCode::Kernel(kernel) => kernel.name,
    };
    let names = |id| {
        Vec::from_iter(
            code_of(cases.iter().find(|it| it.id == id).unwrap()).unwrap().into_iter().map(name),
        )
    };
    assert_eq!(names("put::offsets"), ["put", "cells"]);
    assert_eq!(names("cooperative::put"), ["block_put", "cells"]);
}

struct Call(Peer);

// SAFETY: its one argument is declared, and a rehearsal runs no kernel.
unsafe impl KernelCall for Call {
    const KERNEL: &'static Kernel = &Kernel {
        name: "call",
        api: gin_api::Api::Gin,
        file: "",
        source: "",
        parameters: &[("Peer", "peer")],
        entry: "",
        symbol: "",
        batch: "",
        on_cpu: gin_kernels::gin_run_script_on_cpu,
    };

    fn declare(self, script: &mut Script) {
        self.0.declare(script);
    }
}

#[test]
fn a_kernels_arguments_are_checked_and_do_not_mix_with_steps() {
    let complaint = |write: fn(&mut Script)| {
        let case = Case::new("some::case", "").run(move |t| {
            let gin = t.dev_comm(Resources::gin())?;
            let mut k = t.script(gin);
            write(&mut k);
            t.run(k)
        });
        code_of(&case).err().map(|error| format!("{error:#}")).unwrap_or_default()
    };
    assert_eq!(complaint(|k| _ = k.kernel(Call(Peer(1))).block(1).kernel(Call(Peer(0)))), "");
    assert!(complaint(|k| _ = k.kernel(Call(Peer(2)))).contains("`peer` is 2"));
    assert!(complaint(|k| _ = k.kernel(Call(Peer(1))).reset(signal(0))).contains("no steps"));
    assert!(complaint(|k| _ = k.kernel(Call(Peer(1))).kernel(Call(Peer(1)))).contains("one call"));
}
