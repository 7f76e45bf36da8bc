//! Telling loaded code how fast the GPU's wall clock runs.

use std::ffi::{CStr, c_int};

use anyhow::{Context, Result, ensure};

use crate::{Hip, sys};

/// The variable of `kernels/device/gpu.h`.
const TICK_LENGTH: &CStr = c"gin_tick_length";

/// One tick of a clock, in units of 2^-32 ns.
fn tick_length(kilohertz: c_int) -> Option<u64> {
    const NANOSECONDS_IN_A_MILLISECOND: u64 = 1_000_000;
    (NANOSECONDS_IN_A_MILLISECOND << 32).checked_div(kilohertz.try_into().ok()?)
}

/// # Safety
/// `module` must be loaded on `gpu`, and none of its kernels may be running.
pub(crate) unsafe fn calibrate(gpu: Hip, module: sys::hipModule_t) -> Result<()> {
    let (mut kilohertz, mut bytes) = (0, 0);
    let rate = sys::hipDeviceAttribute_t::hipDeviceAttributeWallClockRate;
    // SAFETY: it only writes the rate.
    gpu.call("hipDeviceGetAttribute", || unsafe {
        sys::hipDeviceGetAttribute(&mut kilohertz, rate, gpu.0)
    })?;
    let mut length = tick_length(kilohertz).with_context(|| {
        format!("the HIP runtime says that the GPU's wall clock runs at {kilohertz} kHz")
    })?;
    // SAFETY: the module is loaded and the name terminated, and it only writes the address and size.
    let variable = gpu.make("hipModuleGetGlobal", |at| unsafe {
        sys::hipModuleGetGlobal(at, &mut bytes, module, TICK_LENGTH.as_ptr())
    })?;
    ensure!(bytes == size_of_val(&length), "{TICK_LENGTH:?} has {bytes} bytes");
    // SAFETY: both ends have `bytes` bytes, no kernel reads them yet, and the copy is synchronous.
    gpu.call("hipMemcpyHtoD", || unsafe {
        sys::hipMemcpyHtoD(variable, (&raw mut length).cast(), bytes)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hour_of_ticks_is_an_hour_at_any_rate() {
        for kilohertz in [25_000, 27_000, 100_000, 2_100_000] {
            let ticks = kilohertz as u128 * 3_600_000;
            let nanoseconds = (ticks * u128::from(tick_length(kilohertz).unwrap())) >> 32;
            assert!(nanoseconds.abs_diff(3_600_000_000_000) < 2_000, "{kilohertz}: {nanoseconds}");
        }
    }

    #[test]
    fn a_rate_that_no_clock_has_is_refused() {
        assert_eq!([0, -1].map(tick_length), [None, None]);
    }
}
