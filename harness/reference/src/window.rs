//! A symmetric window: registered with the NIC, and mapped by every rank of the node.

use std::ffi::c_char;
use std::sync::Arc;

use anyhow::Result;
use gin_api::Job;
use gin_api::target::{Address, WindowHandle};
use gin_kernels::abi::{Defects, ncclWindow_vidmem};
use gin_softnic::{Endpoint, HostMemory, RegionId};

use crate::exchange;
use crate::memory::SharedMemory;

/// Memory that the NIC may reach for as long as this lives.
pub(crate) struct Registration {
    pub region: RegionId,
    endpoint: Arc<Endpoint>,
    _memory: Arc<SharedMemory>,
}

impl Registration {
    pub fn new(
        endpoint: &Arc<Endpoint>,
        memory: &Arc<SharedMemory>,
        offset: u64,
        bytes: u64,
    ) -> Result<Self> {
        let address = memory.range(offset, bytes)?;
        // SAFETY: the range is inside `memory`, which is kept until `drop` has deregistered it and
        // is only ever reached through raw pointers.
        let region = unsafe { endpoint.register(address, bytes, Arc::new(HostMemory)) };
        Ok(Self { region, endpoint: endpoint.clone(), _memory: memory.clone() })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // Host memory has nothing to settle, which is all that could fail.
        let _ = self.endpoint.deregister(self.region);
    }
}

pub(crate) struct Window {
    pub registration: Registration,
    pub address: Address,
    /// Where each rank of the node has the window, in this process.
    pub lsa_bases: Vec<Address>,
    _mappings: Vec<SharedMemory>,
    device_view: Box<ncclWindow_vidmem>,
}

impl Window {
    /// Collective. No rank returns before all have registered.
    pub fn new(
        job: &dyn Job,
        endpoint: &Arc<Endpoint>,
        memory: &Arc<SharedMemory>,
        offset: u64,
        bytes: u64,
        defects: Defects,
    ) -> Result<Self> {
        let registration = Registration::new(endpoint, memory, offset, bytes)?;
        let (rank, node_size) = (job.placement().rank, job.placement().node_size);
        let lsa_rank = rank % node_size;
        let everyone = exchange(job, &(memory.path(), offset))?;
        let (mut lsa_bases, mut mappings) = (Vec::new(), Vec::new());
        for (peer, (path, offset)) in everyone[rank - lsa_rank..][..node_size].iter().enumerate() {
            if peer == lsa_rank {
                lsa_bases.push(memory.range(*offset, bytes)?);
            } else {
                let mapping = SharedMemory::open(path)?;
                lsa_bases.push(mapping.range(*offset, bytes)?);
                mappings.push(mapping);
            }
        }
        if node_size > 1 {
            // A path works only while its owner keeps the memory.
            job.barrier();
        }
        let device_view = Box::new(ncclWindow_vidmem {
            lsaBases: lsa_bases.as_ptr().cast::<*mut c_char>(),
            lsaRank: lsa_rank as i32,
            worldRank: rank as i32,
            region: registration.region,
            defects,
        });
        let address = lsa_bases[lsa_rank];
        Ok(Self { registration, address, lsa_bases, _mappings: mappings, device_view })
    }

    pub fn handle(&self) -> WindowHandle {
        std::ptr::from_ref(&*self.device_view) as WindowHandle
    }
}
