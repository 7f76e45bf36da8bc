//! The body of every worker. `gin-tests` is itself the worker for the CPU. Each GPU's is an
//! executable of its own, because it cannot start without its driver.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use gin_api::Case;
use gin_api::target::Target;
use gin_device::{Driver, GpuInfo, Host, copies};
use gin_nic::core::GpuMemory;
use gin_preload::copy_server::{self, Client};
use gin_preload::gpu_memory::{Gpus, ProgramMemory};
use gin_provider::{GpuSlot, Provider, WorkerDevice, WorkerHardware};
use gin_setup::{Assignment, GpuAssignment};
use gin_worker::{Catalog, WORKER_ARGUMENT, WorkerContext};
use parking_lot::Mutex;

use crate::suite::{Suite, Targets};

/// Runs cases for the supervisor, on a GPU of `runtime` or else on the CPU.
pub fn serve(
    suite: Suite,
    black_box: &str,
    target: &str,
    runtime: Option<&GpuRuntime>,
) -> Result<()> {
    let catalog = Catalog::new(suite.cases)
        .with::<gin_tools::doctor::Put>()
        .with::<gin_tools::fuzz::FuzzProgram>()
        .with::<gin_setup::Exchange>()
        .with::<gin_tools::bench::Measurement>();
    let target = suite.targets.iter().copied().find(|it| it.name() == target);
    let target = target.context("this worker has no such target")?;
    gin_worker::serve(black_box, &catalog, |context| load(target, context, runtime))
}

fn load(
    target: &dyn Provider,
    WorkerContext { config, nic, job, notes }: WorkerContext,
    runtime: Option<&GpuRuntime>,
) -> Result<Box<dyn Target>> {
    let Assignment { library, gpu, nic: nic_kind, port } = serde_json::from_value(config.target)?;
    let device = match runtime.zip(gpu) {
        Some((runtime, GpuAssignment { index, architecture, compiler, edit })) => {
            let driver = (runtime.open)(index)?;
            let builder = target.builder(&library, &compiler, &architecture, nic_kind)?;
            let builder = edit.map(|edit| builder.with_edit(edit)).unwrap_or(builder);
            let way_round = runtime.way_round();
            WorkerDevice::Gpu(Box::new(GpuSlot { driver, builder, notes, way_round }))
        }
        None => WorkerDevice::Host(Host { notes }),
    };
    target.load(&library, WorkerHardware { device, nic_kind, port, nic, job })
}

/// A vendor's driver, which makes an executable the worker for its GPUs.
pub struct GpuRuntime {
    gpus: fn() -> Result<Vec<GpuInfo>>,
    open: fn(usize) -> Result<Arc<dyn Driver>>,
    /// How to reach memory from outside the library's context, if the driver has a way.
    apart: Option<Gpus>,
}

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

impl GpuRuntime {
    #[cfg(feature = "cuda")]
    pub const CUDA: Self = Self {
        gpus: gin_cuda::gpus,
        open: gin_cuda::open,
        apart: Some(Gpus {
            holding: gin_cuda::gpu_of,
            open: gin_cuda::open_apart,
            allocation_id: gin_cuda::allocation_id,
            export: gin_cuda::export_allocation,
        }),
    };
    #[cfg(feature = "hip")]
    pub const HIP: Self = Self { gpus: gin_hip::gpus, open: gin_hip::open, apart: None };

    /// It takes the same `cases` and `targets` as the [`main`](crate::main) that starts it.
    pub fn main(&self, cases: Vec<Case>, targets: Targets) -> ExitCode {
        // SAFETY: nothing has used the stream yet. Unbuffered, the library's warnings survive a kill.
        unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IONBF, 0) };
        let arguments: Vec<_> = std::env::args().skip(1).collect();
        let result = Suite::new(cases, targets).and_then(|suite| self.obey(suite, &arguments));
        result.map_or_else(
            |error| {
                eprintln!("{error:#}");
                ExitCode::FAILURE
            },
            |()| ExitCode::SUCCESS,
        )
    }

    fn way_round(&self) -> GpuMemory {
        let start_server = Box::new(|index| Client::start(&std::env::current_exe()?, index));
        let memory = Mutex::new(self.apart.map(|gpus| ProgramMemory::new(gpus, start_server)));
        Box::new(move |address| {
            memory.lock().as_mut().context("this driver has only one context")?.holding(address)
        })
    }

    fn obey(&self, suite: Suite, arguments: &[String]) -> Result<()> {
        let answer = match arguments {
            [role, black_box, target] if role == WORKER_ARGUMENT => {
                return serve(suite, black_box, target, Some(self));
            }
            [role, index] if role == copy_server::ARGUMENT => {
                return copy_server::serve_standard_input((self.open)(index.parse()?)?);
            }
            [query] if query == "--gpus" => serde_json::to_string(&(self.gpus)()?),
            [query, sizes] if query == "--copy" => {
                let open = |(index, info)| Ok((info, (self.open)(index)?));
                let gpus =
                    (self.gpus)()?.into_iter().enumerate().map(open).collect::<Result<Vec<_>>>()?;
                serde_json::to_string(&copies::time_all(
                    &gpus,
                    &serde_json::from_str::<Vec<_>>(sizes)?,
                )?)
            }
            _ => bail!("this is a worker that gin-tests starts; run gin-tests instead"),
        };
        println!("{}", answer?);
        Ok(())
    }
}
