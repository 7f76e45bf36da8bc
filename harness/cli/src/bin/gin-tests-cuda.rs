//! The worker for NVIDIA GPUs. It is apart from `gin-tests` because it needs the driver to start.

use std::sync::Arc;

use anyhow::{Result, bail};
use gin_api::target::Target;
use gin_cuda::Cuda;
use gin_nccl::{Build, Nccl};
use gin_worker::{Equipment, WORKER_ARGUMENT};

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

fn load(equipment: Equipment) -> Result<Box<dyn Target>> {
    let (build, gpu): (Build, u32) = serde_json::from_value(equipment.config.target)?;
    let gpu = Cuda::open(gpu, equipment.notes)?;
    if let Some(nic) = equipment.nic {
        gin_nccl_plugin::install(nic, Arc::new(gpu.copier()?));
    }
    Ok(Box::new(Nccl::load(&build, gpu)?))
}

fn main() -> Result<()> {
    // SAFETY: nothing has used the stream yet. Unbuffered, the library's warnings survive a kill.
    unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IONBF, 0) };
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [role, black_box] if role == WORKER_ARGUMENT => {
            gin_worker::serve(black_box, &gin_cases::all(), load)
        }
        [query] if query == "--gpus" => {
            gin_cuda::visible_gpus()?.iter().for_each(|gpu| println!("{gpu}"));
            Ok(())
        }
        _ => bail!("this is a worker that gin-tests starts; run gin-tests instead"),
    }
}
