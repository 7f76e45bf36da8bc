//! The probe's calls of the CUDA driver, in the program's context. They use a stream of their own, so
//! they wait for none of the program's kernels.

use std::ffi::{c_int, c_uint};
use std::mem::ManuallyDrop;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use libloading::Library;

use super::sanitizer::Handle;

const STREAM_NON_BLOCKING: usize = 1;
const REGISTER_FOR_DEVICE: usize = 2;
const CAPTURE_MODE_RELAXED: c_uint = 2;

pub struct Driver {
    /// It stays loaded, as the program's.
    library: ManuallyDrop<Library>,
    pub context: Handle,
    stream: Handle,
}

/// Calls the driver's function of that name. Each argument is an integer or a pointer.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr),*)) => {{
        let name = stringify!($name);
        let function = $driver.library.get::<unsafe extern "C" fn($(call!(@word $argument)),*) -> c_int>(name)?;
        checked(name, function($($argument as usize),*))
    }};
    (@word $argument:expr) => { usize };
}

fn checked(name: &str, outcome: c_int) -> Result<()> {
    ensure!(outcome == 0, "{name} failed with CUDA's error {outcome}");
    Ok(())
}

impl Driver {
    /// For the calling thread's context.
    pub fn open() -> Result<Self> {
        // SAFETY: the program has loaded the driver already, and these only write their handles.
        unsafe {
            let library = Library::new("libcuda.so.1").context("cannot load the CUDA driver")?;
            let mut driver = Self { library: ManuallyDrop::new(library), context: 0, stream: 0 };
            call!(driver, cuCtxGetCurrent(&raw mut driver.context))?;
            call!(driver, cuStreamCreate(&raw mut driver.stream, STREAM_NON_BLOCKING))?;
            Ok(driver)
        }
    }

    /// Runs `body` in the context, whatever the thread's is, and even while a graph is being captured.
    pub fn within<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let (mut mode, mut popped) = (CAPTURE_MODE_RELAXED, 0 as Handle);
        // SAFETY: these only change the thread's settings, and write the old ones.
        unsafe {
            call!(self, cuCtxPushCurrent_v2(self.context))?;
            call!(self, cuThreadExchangeStreamCaptureMode(&raw mut mode))?;
            let result = body();
            call!(self, cuThreadExchangeStreamCaptureMode(&raw mut mode))?;
            call!(self, cuCtxPopCurrent_v2(&raw mut popped))?;
            result
        }
    }

    /// Zeroed GPU memory, which lasts as long as the context.
    pub fn allocate(&self, bytes: usize) -> Result<u64> {
        let mut address = 0u64;
        // SAFETY: only the address and the new memory are written.
        unsafe {
            call!(self, cuMemAlloc_v2(&raw mut address, bytes))?;
            call!(self, cuMemsetD8Async(address, 0u8, bytes, self.stream))?;
            call!(self, cuStreamSynchronize(self.stream))?;
        }
        Ok(address)
    }

    /// Maps host memory into the GPU, and gives its address there.
    ///
    /// # Safety
    /// The memory must last as long as the context.
    pub unsafe fn map(&self, start: *mut u8, bytes: usize) -> Result<u64> {
        let mut address = 0u64;
        // SAFETY: the caller's promise.
        unsafe {
            call!(self, cuMemHostRegister_v2(start, bytes, REGISTER_FOR_DEVICE))?;
            call!(self, cuMemHostGetDevicePointer_v2(&raw mut address, start, 0u8))?;
        }
        Ok(address)
    }

    /// # Safety
    /// Any bytes must be a `T`.
    pub unsafe fn read<T: Default>(&self, address: u64) -> Result<T> {
        let mut value = T::default();
        // SAFETY: the caller's promise. The driver checks the address, and the copy is over on return.
        unsafe {
            call!(
                self,
                cuMemcpyDtoHAsync_v2(&raw mut value, address, size_of::<T>(), self.stream)
            )?;
            call!(self, cuStreamSynchronize(self.stream))?;
        }
        Ok(value)
    }

    /// # Safety
    /// `address` must have been allocated for a `T`.
    pub unsafe fn write<T>(&self, address: u64, value: &T) -> Result<()> {
        // SAFETY: the caller's promise, and the copy is over on return.
        unsafe {
            call!(
                self,
                cuMemcpyHtoDAsync_v2(address, &raw const *value, size_of::<T>(), self.stream)
            )?;
            call!(self, cuStreamSynchronize(self.stream))
        }
    }

    pub fn allocation_of(&self, address: u64) -> Result<Range<u64>> {
        let (mut start, mut bytes) = (0u64, 0u64);
        // SAFETY: it only writes those two.
        unsafe { call!(self, cuMemGetAddressRange_v2(&raw mut start, &raw mut bytes, address))? };
        Ok(start..start + bytes)
    }
}
