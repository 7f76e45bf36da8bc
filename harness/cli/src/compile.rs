//! `gin-tests compile`: filling the kernel cache on a machine that needs no GPU.

use std::path::PathBuf;
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use gin_api::kernel::{DeviceCode, Kernel};
use gin_api::{Api, Backend};
use gin_device::{Builder, Compiler, Vendor};
use gin_provider::{NicKind, Situation};
use gin_report::progress::CompilerProgress;
use gin_setup::DeviceKind;
use gin_tools::mutants::headers::{self, Outline};
use gin_worker::rehearsal::Rehearsal;

use crate::args::tools::CompileArgs;
use crate::work::Work;

/// Enough for every layout of nodes.
const RANKS: usize = 4;

/// Gives the path of the interpreter, or with `--syntax-only` of the host calls.
pub fn compile(work: &Work, options: &CompileArgs) -> Result<Option<PathBuf>> {
    let (architecture, choices) = (&options.arch, work.choices());
    let vendor = if architecture.starts_with("gfx") { Vendor::Amd } else { Vendor::Nvidia };
    let target = choices.target.or(choices.target_for(Some(vendor)));
    let target = target.with_context(|| format!("no target runs on {vendor} GPUs"))?;
    let named = target.vendor().or(choices.device.and_then(DeviceKind::vendor)).unwrap_or(vendor);
    ensure!(named == vendor, "{architecture} is not an architecture of {named} GPUs");
    let library = target.find(choices.lib.as_deref().filter(|_| target.vendor().is_some()))?;
    let apis = target.apis(&library);
    let nic = choices.nic.unwrap_or(NicKind::System);
    let builder = &target.builder(&library, &Compiler::find(vendor)?, architecture, nic)?;
    thread::scope(|scope| {
        let has_host_calls = builder.headers().is_some() && apis.contains(&Api::Gin);
        let host_calls =
            scope.spawn(move || has_host_calls.then(|| builder.host_calls()).transpose());
        let situation = Situation {
            nic,
            nic_library: None,
            virtual_nodes: false,
            shares_gpus: false,
            // So that a backend for one node is offered too.
            one_host: true,
            is_set: &|_| false,
        };
        let mut offer = target.offer(&library, &situation)?;
        let chosen = choices
            .backend
            .as_ref()
            .map(|name| offer.choose_backend(name, nic, &Default::default()));
        let backends = chosen.transpose()?.map_or(offer.backends, |only| vec![only]);
        let mut code = code_of_selection(work, apis)?;
        code.others.extend(target.own_kernels());
        let interpreter = device_code(builder, &backends, code, options)?;
        Ok(interpreter
            .or(host_calls.join().map_err(|_| anyhow!("compiling the host calls failed"))??))
    })
}

struct Wanted {
    of_cases: Vec<DeviceCode>,
    cases: Vec<Outline>,
    /// The kernels of the benchmarks and of the target.
    others: Vec<&'static Kernel>,
}

/// Gives the last backend's interpreter.
fn device_code(
    builder: &Builder,
    backends: &[i64],
    Wanted { of_cases: mut code, cases, others }: Wanted,
    options: &CompileArgs,
) -> Result<Option<PathBuf>> {
    let mut product = None;
    code.extend(others.into_iter().map(DeviceCode::Kernel));
    if options.syntax_only {
        let kernels = Vec::from_iter(code.iter().filter_map(|it| it.kernel()));
        return builder.check_syntax(&kernels).map(|()| product);
    }

    let (mut families, progress) = (code.clone(), CompilerProgress::default());
    families.retain(|it| it.kernel().is_none());
    for backend in backends.iter().map(|it| Backend(*it as i32)).filter(|it| builder.can_build(*it))
    {
        if options.headers {
            headers::compile(builder, backend, &cases, &options.mutants.choice(options.seed))?;
        }
        let code = if options.headers { &families } else { &code };
        builder.compile(backend, code, &|done, total| progress.show(done, total))?;
        if !families.is_empty() {
            product = Some(builder.image(backend, &families)?.0);
        }
    }
    Ok(product)
}

fn code_of_selection(work: &Work, apis: &[Api]) -> Result<Wanted> {
    let (mut code, mut cases) = (Vec::new(), Vec::new());
    for case in
        work.selection.select(work.cases).into_iter().filter(|it| apis.contains(&it.needs.api))
    {
        let mut own = Vec::new();
        for rank in Rehearsal::of_job(case, RANKS, work.choices().seed)? {
            rank.add_code_to(&mut code);
            rank.add_code_to(&mut own);
        }
        cases.push(Outline::new(case, own));
    }
    let has_benchmarks = work.selection.filters.is_empty() && apis.contains(&Api::Gin);
    let others = gin_tools::bench::kernels().into_iter().filter(|_| has_benchmarks).collect();
    Ok(Wanted { of_cases: code, cases, others })
}
