//! Memory that is made of several physical segments, with the driver's calls for virtual memory.

use std::ffi::{c_int, c_void};

use anyhow::Result;
use cust::sys::{self, CUdevice_attribute};
use gin_api::target::{SEGMENT_BYTES, Segment};

use crate::{Context, check};

const BYTES: usize = SEGMENT_BYTES as usize;

// The bindings are older than segments on the host, and their enums cannot hold that location. So the
// structs that have one are declared again.
const LOCATION_DEVICE: c_int = 1;
const LOCATION_HOST_NUMA: c_int = 3;

/// `CUmemLocation`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Location {
    kind: c_int,
    id: c_int,
}

/// `CUmemAllocationProp`.
#[repr(C)]
struct Properties {
    kind: sys::CUmemAllocationType,
    handle_types: sys::CUmemAllocationHandleType,
    location: Location,
    of_windows: *mut c_void,
    flags: sys::CUmemAllocationProp_st__bindgen_ty_1,
}

/// `CUmemAccessDesc`.
#[repr(C)]
struct Access {
    location: Location,
    flags: sys::CUmemAccess_flags,
}

const _: () = assert!(size_of::<Properties>() == size_of::<sys::CUmemAllocationProp>());
const _: () = assert!(size_of::<Access>() == size_of::<sys::CUmemAccessDesc>());

pub(crate) fn allocate(context: &Context, segments: &[Segment]) -> Result<u64> {
    let reserve = |start: &mut _| {
        // SAFETY: it only writes the address.
        unsafe { sys::cuMemAddressReserve(start, segments.len() * BYTES, BYTES, 0, 0) }
    };
    let start = context.call("cuMemAddressReserve", 0, reserve)?;
    let mut places = (start..).step_by(BYTES).zip(segments);
    let mapped = context.enter(|| places.try_for_each(|(at, &segment)| map(at, segment)));
    // SAFETY: nothing else knows of the range yet.
    mapped.map(|()| start).inspect_err(|_| unsafe { free(context, start, segments.len()) })
}

/// Puts a new segment at the reserved address `at`.
fn map(at: u64, segment: Segment) -> Result<()> {
    let (mut id, mut has_rdma, mut handle) = (0, 0, 0);
    // SAFETY: each only writes its number.
    unsafe {
        check("cuCtxGetDevice", sys::cuCtxGetDevice(&mut id))?;
        let asked = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED;
        check("cuDeviceGetAttribute", sys::cuDeviceGetAttribute(&mut has_rdma, asked, id))?;
    }
    let gpu = Location { kind: LOCATION_DEVICE, id };
    let host = Location { kind: LOCATION_HOST_NUMA, id: 0 };
    // An adapter may register the host's memory through the CPU's mapping of it.
    let (location, users) = match segment {
        Segment::Device => (gpu, &[gpu][..]),
        Segment::Host => (host, &[gpu, host][..]),
    };
    let properties = Properties {
        kind: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        handle_types: sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
        location,
        of_windows: std::ptr::null_mut(),
        flags: sys::CUmemAllocationProp_st__bindgen_ty_1 {
            gpuDirectRDMACapable: (segment == Segment::Device && has_rdma != 0).into(),
            ..Default::default()
        },
    };
    let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    let access = Vec::from_iter(users.iter().map(|&location| Access { location, flags }));
    // SAFETY: the structs have the driver's layouts, and the driver checks the range.
    unsafe {
        let made = sys::cuMemCreate(&mut handle, BYTES, (&raw const properties).cast(), 0);
        check("cuMemCreate", made)?;
        let mapped = sys::cuMemMap(at, BYTES, 0, handle, 0);
        // The mapping keeps the segment alive.
        check("cuMemRelease", sys::cuMemRelease(handle))?;
        check("cuMemMap", mapped)?;
        let opened = sys::cuMemSetAccess(at, BYTES, access.as_ptr().cast(), access.len());
        check("cuMemSetAccess", opened)
    }
}

/// # Safety
/// As for [`gin_device::Driver::free_segments`].
pub(crate) unsafe fn free(context: &Context, start: u64, count: usize) {
    // SAFETY: the caller's promise. The driver refuses to unmap what was never mapped.
    let _ = context.call("cuMemAddressFree", (), |()| unsafe {
        (start..).step_by(BYTES).take(count).for_each(|at| _ = sys::cuMemUnmap(at, BYTES));
        sys::cuMemAddressFree(start, count * BYTES)
    });
}
