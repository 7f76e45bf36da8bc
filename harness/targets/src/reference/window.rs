//! A symmetric window: registered with the NIC, and mapped by every rank of the node.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use gin_api::target::{Address, WindowHandle};
use gin_device::Buffer;
use gin_kernels::abi::{OFFSET_BITS, ncclWindow_vidmem};
use gin_nic::core::{Key, Memory};
use gin_nic::gin::Endpoint;

use crate::reference::fabric::{Fabric, exchange};

/// Memory that the NIC may reach for as long as this lives.
pub(crate) struct Registration {
    pub region: Key,
    endpoint: Arc<Endpoint>,
    _buffer: Arc<dyn Buffer>,
}

impl Registration {
    /// `kind` is the NIC's way into `buffer`.
    pub fn new(
        endpoint: &Arc<Endpoint>,
        (buffer, kind): (&Arc<dyn Buffer>, Arc<dyn Memory>),
        offset: u64,
        bytes: u64,
    ) -> Result<Self> {
        let address = buffer.range(offset, bytes)?;
        // SAFETY: the range is inside `buffer`, which is kept until `drop` has deregistered it and
        // is only ever reached through raw pointers and atomics.
        let region = unsafe { endpoint.register(address, bytes, kind) };
        let registration = Self { region, endpoint: endpoint.clone(), _buffer: buffer.clone() };
        ensure!(region >> (64 - OFFSET_BITS) == 0, "too many registrations for one communicator");
        Ok(registration)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // It fails only on a broken device, which the next call reports.
        self.endpoint.deregister(self.region);
    }
}

pub(crate) struct Window {
    pub registration: Registration,
    pub address: Address,
    pub bytes: u64,
    /// Where each rank of the node has the window, in this process.
    pub lsa_bases: Vec<Address>,
    mappings: Vec<Arc<dyn Buffer>>,
    /// An `ncclWindow_vidmem`, and then the bases.
    device_view: Arc<dyn Buffer>,
}

impl Window {
    /// Collective. No rank returns before all have registered.
    pub fn new(fabric: &Fabric, buffer: &Arc<dyn Buffer>, offset: u64, bytes: u64) -> Result<Self> {
        let Fabric { job, device, endpoint, .. } = fabric;
        let registration = Registration::new(endpoint, (buffer, device.memory()), offset, bytes)?;
        let (rank, node_size) = (job.placement().rank, fabric.settings.lsa_size);
        let lsa_rank = rank % node_size;
        let key = if node_size > 1 { buffer.key()? } else { String::new() };
        let everyone = exchange(&**job, &(key, offset, bytes))?;
        let (mut lsa_bases, mut mappings) = (Vec::new(), Vec::new());
        for (peer, (key, offset, bytes)) in
            everyone[rank - lsa_rank..][..node_size].iter().enumerate()
        {
            let mapping = if peer == lsa_rank { buffer.clone() } else { device.import(key)? };
            lsa_bases.push(mapping.range(*offset, *bytes)?);
            mappings.push(mapping);
        }
        let (view_bytes, base_bytes) =
            (size_of::<ncclWindow_vidmem>(), size_of_val(&lsa_bases[..]));
        let device_view = device.allocate((view_bytes + base_bytes) as u64)?;
        let view = ncclWindow_vidmem {
            lsaBases: (device_view.address() + view_bytes as u64) as _,
            lsaRank: lsa_rank as i32,
            worldRank: rank as i32,
            region: registration.region,
            ..ncclWindow_vidmem::default()
        };
        // SAFETY: the buffer was allocated for exactly these two.
        unsafe {
            device.write(device_view.address(), (&raw const view).cast(), view_bytes)?;
            device.write(view.lsaBases as Address, lsa_bases.as_ptr().cast(), base_bytes)?;
        }
        let address = lsa_bases[lsa_rank];
        Ok(Self { registration, address, bytes, lsa_bases, mappings, device_view })
    }

    pub fn handle(&self) -> WindowHandle {
        self.device_view.address()
    }

    /// Collective. Afterwards no peer maps this rank's memory, so it may be freed.
    pub fn unmap(&mut self, fabric: &Fabric) {
        self.mappings.clear();
        if self.lsa_bases.len() > 1 {
            fabric.job.barrier();
        }
    }
}

/// A communicator's windows, by handle.
pub(crate) type Windows = HashMap<WindowHandle, Window>;

/// A window that has `bytes` bytes at `address`, and their offset in it.
pub(crate) fn locate(windows: &Windows, address: Address, bytes: u64) -> Option<(&Window, u64)> {
    let holding = windows.values().filter_map(|window| {
        let offset = address.checked_sub(window.address)?;
        (offset.checked_add(bytes)? <= window.bytes).then_some((window, offset))
    });
    // Where windows overlap, every rank must choose the same one.
    holding.min_by_key(|(window, _)| window.registration.region)
}
