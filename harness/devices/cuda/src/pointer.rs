//! What the driver knows of an address.

use anyhow::Result;
use cust::sys::{self, CUpointer_attribute};
use gin_device::IpcHandle;

use crate::{Context, check};

/// `which` must be an attribute of at most 8 bytes.
fn attribute(address: u64, which: CUpointer_attribute) -> Result<u64> {
    let mut value = 0u64;
    // SAFETY: the driver looks the address up, and writes no more than the attribute.
    let result = unsafe { sys::cuPointerGetAttribute((&raw mut value).cast(), which, address) };
    check("cuPointerGetAttribute", result).map(|()| value)
}

/// The index of the GPU that holds `address`.
pub fn gpu_of(address: u64) -> Result<usize> {
    Ok(attribute(address, CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)?.try_into()?)
}

/// A number for the allocation that holds `address`. Unlike an address, it never comes again.
pub fn allocation_id(address: u64) -> Result<u64> {
    attribute(address, CUpointer_attribute::CU_POINTER_ATTRIBUTE_BUFFER_ID)
}

/// The start and the handle of the allocation that holds `address`, if it is one of `cudaMalloc`'s.
pub fn export_allocation(address: u64) -> Result<Option<(u64, IpcHandle)>> {
    use CUpointer_attribute::*;
    if attribute(address, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE)? == 0 {
        return Ok(None);
    }
    let start = attribute(address, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)?;
    // SAFETY: a context lives as long as its allocations.
    let owner =
        unsafe { Context::borrowed(attribute(address, CU_POINTER_ATTRIBUTE_CONTEXT)? as _) };
    Ok(Some((start, export(&owner, start)?)))
}

pub(crate) fn export(owner: &Context, allocation: u64) -> Result<IpcHandle> {
    let empty = sys::CUipcMemHandle { reserved: [0; 64] };
    // SAFETY: the driver looks the address up, and only writes the handle.
    let export = |handle: &mut _| unsafe { sys::cuIpcGetMemHandle(handle, allocation) };
    Ok(owner.call("cuIpcGetMemHandle", empty, export)?.reserved.map(|byte| byte as u8))
}
