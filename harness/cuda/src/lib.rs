//! The `cuda` device.

mod copier;

use std::cell::OnceCell;
use std::ffi::c_void;

use anyhow::{Context as _, Result, bail};
use cust::context::Context;
use cust::device::{Device, DeviceAttribute};
use cust::memory::DeviceBuffer;
use cust::module::Module;
use cust::stream::{Stream, StreamFlags};
use cust::{CudaFlags, sys};
use gin_api::target::{Address, Gpu, NOTES_BYTES, Notes, Program};
use gin_kernels::KERNEL_NAME;
use gin_kernels::abi::{Outcome, Step};
use gin_softnic::Memory;
use nvml_wrapper::Nvml;
use nvml_wrapper::enums::device::UsedGpuMemory;

pub use copier::Copier;

fn check(call: &str, result: sys::CUresult) -> Result<()> {
    match result {
        sys::CUresult::CUDA_SUCCESS => Ok(()),
        error => bail!("{call} returned CUDA error {}", error as u32),
    }
}

/// The model and UUID of each GPU that this process may use.
pub fn visible_gpus() -> Result<Vec<String>> {
    cust::init(CudaFlags::empty()).context("the CUDA driver does not start")?;
    let uuid = |device: cust::error::CudaResult<Device>| {
        let mut uuid = sys::CUuuid { bytes: [0; 16] };
        // SAFETY: it only writes `uuid`.
        check("cuDeviceGetUuid", unsafe { sys::cuDeviceGetUuid(&mut uuid, device?.as_raw()) })?;
        Ok(format!("{} {}", device?.name()?, hex::encode(uuid.bytes.map(|byte| byte as u8))))
    };
    Device::devices()?.map(uuid).collect()
}

/// The device memory that this process holds.
fn own_bytes(nvml: &Nvml) -> Option<u64> {
    let gpus = (0..nvml.device_count().ok()?).filter_map(|index| nvml.device_by_index(index).ok());
    let users = gpus.flat_map(|gpu| gpu.running_compute_processes().unwrap_or_default());
    let own = users.filter(|user| user.pid == std::process::id()).filter_map(|user| {
        match user.used_gpu_memory {
            UsedGpuMemory::Used(bytes) => Some(bytes),
            UsedGpuMemory::Unavailable => None,
        }
    });
    own.reduce(|a, b| a + b)
}

pub struct Cuda {
    module: Option<Module>,
    stream: Stream,
    copier: Copier,
    notes: Address,
    architecture: u32,
    nvml: OnceCell<Option<Nvml>>,
    context: Context,
}

impl Cuda {
    /// Makes GPU `index` this thread's, in the primary context that the library uses too.
    pub fn open(index: u32, notes: Notes) -> Result<Self> {
        cust::init(CudaFlags::empty()).context("the CUDA driver does not start")?;
        let device = Device::get_device(index)?;
        let context = Context::new(device).context("cannot create a CUDA context")?;
        let major = device.get_attribute(DeviceAttribute::ComputeCapabilityMajor)?;
        let minor = device.get_attribute(DeviceAttribute::ComputeCapabilityMinor)?;
        let (on_host, mut on_device) = (notes.as_ptr() as *mut c_void, 0);
        // SAFETY: the notes are page-aligned, live for good, and made of atomics.
        unsafe {
            let mapped = sys::CU_MEMHOSTREGISTER_DEVICEMAP;
            check("cuMemHostRegister", sys::cuMemHostRegister_v2(on_host, NOTES_BYTES, mapped))?;
            check(
                "cuMemHostGetDevicePointer",
                sys::cuMemHostGetDevicePointer_v2(&mut on_device, on_host, 0),
            )?;
        }
        Ok(Self {
            module: None,
            stream: Stream::new(StreamFlags::NON_BLOCKING, None)?,
            copier: Copier::new(&context)?,
            notes: on_device,
            architecture: (10 * major + minor).try_into()?,
            nvml: OnceCell::new(),
            context,
        })
    }

    /// A way into this GPU's memory for other threads.
    pub fn copier(&self) -> Result<Copier> {
        Copier::new(&self.context)
    }
}

impl Gpu for Cuda {
    fn architecture(&self) -> u32 {
        self.architecture
    }

    fn load(&mut self, image: &[u8]) -> Result<()> {
        self.module =
            Some(Module::from_cubin(image, &[]).context("the driver cannot load the kernel")?);
        Ok(())
    }

    unsafe fn launch(&self, session: &[u64], program: &Program) -> Result<Vec<Outcome>> {
        let kernel =
            self.module.as_ref().context("no kernel is loaded")?.get_function(KERNEL_NAME)?;
        let count = program.steps.len();
        let (step_bytes, outcome_bytes) = (count * size_of::<Step>(), count * size_of::<Outcome>());
        let mut outcomes = vec![Outcome::default(); count];
        // SAFETY: the buffer holds the steps, the outcomes and the count of finished blocks, each
        // written before the kernel starts and kept until it ends. The kernel writes only valid
        // outcomes, and the caller vouches for the session and for what the steps name.
        unsafe {
            let buffer = DeviceBuffer::<u8>::uninitialized(step_bytes + outcome_bytes + 8)?;
            let steps = buffer.as_device_ptr().as_raw();
            let results = steps + step_bytes as u64;
            self.copier.write_raw(steps, program.steps.as_ptr().cast(), step_bytes)?;
            self.copier.write(results, &vec![0; outcome_bytes + 8])?;
            self.copier.settle()?;
            let launch = program.launch(steps, results, self.notes, results + outcome_bytes as u64);
            let arguments = [session.as_ptr() as *mut c_void, &raw const launch as *mut c_void];
            self.stream.launch(&kernel, launch.blocks + 1, program.threads, 0, &arguments)?;
            self.synchronize()?;
            let bytes = std::slice::from_raw_parts_mut(outcomes.as_mut_ptr().cast(), outcome_bytes);
            self.copier.read(results, bytes)?;
        }
        Ok(outcomes)
    }

    unsafe fn read(&self, address: Address, into: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copier.read(address, into) }
    }

    unsafe fn write(&self, address: Address, from: &[u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copier.write(address, from) }?;
        self.copier.settle()
    }

    fn stream(&self) -> *mut c_void {
        self.stream.as_inner().cast()
    }

    fn synchronize(&self) -> Result<()> {
        self.stream.synchronize().context("a kernel failed")
    }

    fn used_bytes(&self) -> Result<u64> {
        if let Some(own) = self.nvml.get_or_init(|| Nvml::init().ok()).as_ref().and_then(own_bytes)
        {
            return Ok(own);
        }
        // In a container NVML may not know this process's id, which leaves the whole GPU's figure.
        let (free, total) = cust::memory::mem_get_info()?;
        Ok((total - free) as u64)
    }
}
