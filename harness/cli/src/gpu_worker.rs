//! The body of a GPU worker. Each is apart from `gin-tests` because it needs its driver to start.

use std::process::ExitCode;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use gin_api::target::Target;
use gin_device::{Compiler, Device, Driver, Gpu, GpuInfo, copies};
use gin_nccl::{Install, Nccl};
use gin_reference::Reference;
use gin_worker::{Equipment, WORKER_ARGUMENT};
use serde::{Deserialize, Serialize};

/// What a GPU worker is to test.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub gpu: usize,
    pub architecture: String,
    pub compiler: Compiler,
    /// `None` for the reference.
    pub install: Option<Install>,
    /// A worker that only asks the library for a devComm need not wait for the compiler.
    pub with_kernel: bool,
}

/// A vendor's crate.
pub struct Runtime {
    pub gpus: fn() -> Result<Vec<GpuInfo>>,
    pub open: fn(usize) -> Result<Arc<dyn Driver>>,
}

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

impl Runtime {
    pub fn main(&self) -> ExitCode {
        // SAFETY: nothing has used the stream yet. Unbuffered, the library's warnings survive a kill.
        unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IONBF, 0) };
        let result = self.obey(&std::env::args().skip(1).collect::<Vec<_>>());
        result.map_or_else(
            |error| {
                eprintln!("{error:#}");
                ExitCode::FAILURE
            },
            |()| ExitCode::SUCCESS,
        )
    }

    fn obey(&self, arguments: &[String]) -> Result<()> {
        let answer = match arguments {
            [role, black_box] if role == WORKER_ARGUMENT => {
                return gin_worker::serve(black_box, &gin_cases::all(), |it| self.load(it));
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

    fn load(&self, Equipment { config, nic, notes }: Equipment) -> Result<Box<dyn Target>> {
        let Assignment { gpu, architecture, compiler, install, with_kernel } =
            serde_json::from_value(config.target)?;
        let kernel = with_kernel.then(|| match &install {
            Some(install) => install.kernel(&compiler, &architecture, nic.is_some()),
            None => compiler.kernel(&architecture, None),
        });
        let gpu = Gpu::open((self.open)(gpu)?, kernel.transpose()?.as_deref(), notes)?;
        let Some(install) = install else {
            let nic = nic.context("the reference needs the soft NIC")?;
            return Ok(Box::new(Reference { nic, device: Rc::new(gpu) }));
        };
        if let Some(nic) = nic {
            let memory = gpu.memory();
            gin_nccl_plugin::install(nic, Box::new(move |_| Ok(memory.clone())));
        }
        Ok(Box::new(Nccl::load(&install, &install.host_calls(&compiler, &architecture)?, gpu)?))
    }
}
