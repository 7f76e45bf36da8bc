//! What the driver and NVML say of the GPUs.

use std::ffi::{CStr, c_int};

use anyhow::Result;
use cust::device::{Device, DeviceAttribute};
use cust::{CudaApiVersion, sys};
use gin_device::{GpuInfo, PeerLink};
use nvml_wrapper::Nvml;
use nvml_wrapper::enums::device::UsedGpuMemory;

use crate::{check, start};

const VIRTUAL_MEMORY_SUPPORTED: c_int = 102;
const GPU_DIRECT_RDMA_WITH_VMM_SUPPORTED: c_int = 110;
const DMA_BUF_SUPPORTED: c_int = 124;

// Declared again, because the enum in `cust` lacks the newer attributes.
unsafe extern "C" {
    fn cuDeviceGetAttribute(value: &mut c_int, attribute: c_int, device: sys::CUdevice) -> c_int;
}

fn supports(device: Device, attribute: c_int) -> Option<bool> {
    let mut value = 0;
    // SAFETY: it only writes `value`, and refuses an attribute that it does not know.
    (unsafe { cuDeviceGetAttribute(&mut value, attribute, device.as_raw()) } == 0)
        .then_some(value != 0)
}

fn reaches(device: Device, other: Device) -> bool {
    let mut can = 0;
    // SAFETY: it only writes `can`, and leaves it 0 on an error.
    unsafe { sys::cuDeviceCanAccessPeer(&mut can, device.as_raw(), other.as_raw()) };
    can != 0
}

/// Each GPU that this process may use.
pub fn gpus() -> Result<Vec<GpuInfo>> {
    start()?;
    let devices = Device::devices()?.collect::<Result<Vec<_>, _>>()?;
    let version = CudaApiVersion::get()?;
    let describe = |&device: &Device| {
        let mut bus_id = [0u8; 32];
        // SAFETY: it writes only the buffer, within the length given.
        check("cuDeviceGetPCIBusId", unsafe {
            sys::cuDeviceGetPCIBusId(bus_id.as_mut_ptr().cast(), 31, device.as_raw())
        })?;
        let major = device.get_attribute(DeviceAttribute::ComputeCapabilityMajor)?;
        let minor = device.get_attribute(DeviceAttribute::ComputeCapabilityMinor)?;
        Ok(GpuInfo {
            model: device.name()?,
            bus_id: CStr::from_bytes_until_nul(&bus_id)?.to_string_lossy().to_lowercase(),
            architecture: format!("sm_{major}{minor}"),
            bytes: device.total_memory()? as u64,
            driver_version: format!("{}.{}", version.major(), version.minor()),
            virtual_memory: supports(device, VIRTUAL_MEMORY_SUPPORTED),
            gpu_direct: supports(device, GPU_DIRECT_RDMA_WITH_VMM_SUPPORTED),
            dma_buf: supports(device, DMA_BUF_SUPPORTED),
            reaches: (0..devices.len()).filter(|&other| reaches(device, devices[other])).collect(),
            ..GpuInfo::default()
        })
    };
    let mut gpus = devices.iter().map(describe).collect::<Result<Vec<_>>>()?;
    if let Ok(nvml) = Nvml::init() {
        add_links(&nvml, &mut gpus);
    }
    Ok(gpus)
}

/// An NVLink that ends at no visible GPU is taken to end at a switch.
fn add_links(nvml: &Nvml, gpus: &mut [GpuInfo]) {
    const MOST_LINKS: u32 = 18;
    let bus_ids: Vec<_> = gpus.iter().map(|gpu| gpu.bus_id.clone()).collect();
    let ends_of = |gpu: &mut GpuInfo| {
        let device = nvml.device_by_pci_bus_id(gpu.bus_id.as_str()).ok()?;
        gpu.bar_bytes = device.bar1_memory_info().ok().map(|bar| bar.total);
        let links = (0..MOST_LINKS).map(|link| device.link_wrapper_for(link));
        let ends = links.filter(|link| link.is_active().unwrap_or(false)).map(|link| {
            let far = link.remote_pci_info().ok()?.bus_id.to_lowercase();
            bus_ids.iter().position(|bus_id| far.ends_with(bus_id))
        });
        Some(ends.collect::<Vec<_>>())
    };
    let ends: Vec<_> = gpus.iter_mut().map(ends_of).map(Option::unwrap_or_default).collect();
    for (gpu, own) in gpus.iter_mut().zip(&ends) {
        let link = |&to: &usize| {
            let switched = own.contains(&None) && ends[to].contains(&None);
            let hops = if own.contains(&Some(to)) { 1 } else { switched.then_some(2)? };
            Some(PeerLink { to, kind: "NVLink".into(), hops })
        };
        gpu.links = gpu.reaches.iter().filter_map(link).collect();
    }
}

/// The device memory that this process holds.
pub(crate) fn own_bytes(nvml: &Nvml) -> Option<u64> {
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
