//! The faults that `--fault` plants in the reference. They are decorators around the clean
//! communicator and its relays, so the rest of the crate knows of none.

mod calls;
mod device;
mod gin;
mod relay;
mod shmem;
mod windows;

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use gin_api::kernel::DeviceCode;
use gin_api::target::{Address, AsyncError, Comm, GinHost, KernelLaunch, ShmemHost};
use gin_api::{Backend, Fault, Site};
use gin_kernels::abi::Outcome;

use crate::reference::comm::Communicator;
use crate::reference::dev_comm::DevComm;
use crate::reference::settings::{COUNTER_POOL, POOL_SIZES, SIGNAL_POOL, number};

/// How many faulty communicators this process has destroyed.
static DESTROYED: AtomicUsize = AtomicUsize::new(0);

/// `clean` itself, unless its NIC has a fault that belongs here.
pub(crate) fn plant(clean: Communicator) -> Box<dyn Comm> {
    match clean.reference.nic.behaviour.fault {
        Some(fault) if fault.site() == Site::Reference => Box::new(FaultyComm::new(clean, fault)),
        _ => Box::new(clean),
    }
}

struct FaultyComm {
    clean: Communicator,
    fault: Fault,
    /// Kept only by the fault that hands its cells on.
    last_destroyed: Option<DevComm>,
    is_capturing: bool,
    /// How often the latest graph has been launched.
    launches: u64,
    /// The steps of the kernels that were queued and will not run.
    dropped_steps: usize,
    /// The peers of all host-side puts so far.
    put_to: HashSet<i32>,
}

impl FaultyComm {
    fn new(mut clean: Communicator, fault: Fault) -> Self {
        let settings = &mut clean.fabric.settings;
        for (variable, pool) in
            [(SIGNAL_POOL, &mut settings.signal_pool), (COUNTER_POOL, &mut settings.counter_pool)]
        {
            let oversized = number(variable).is_some_and(|size| !POOL_SIZES.contains(&size));
            if fault == Fault::UnclampedPool && oversized {
                *pool = 0;
            }
        }
        if fault == Fault::UnroundedContexts {
            settings.connections = 1;
        }
        if fault == Fault::IgnoreClass {
            clean.options.trafficClass = 0;
        }
        Self {
            clean,
            fault,
            last_destroyed: None,
            is_capturing: false,
            launches: 0,
            dropped_steps: 0,
            put_to: HashSet::new(),
        }
    }
}

impl Comm for FaultyComm {
    fn allocate(&mut self, bytes: u64) -> Result<Address> {
        self.clean.allocate(bytes)
    }

    fn free(&mut self, allocation: Address) -> Result<()> {
        self.clean.free(allocation)
    }

    fn read(&self, allocation: Address, offset: u64, into: &mut [u8]) -> Result<()> {
        self.clean.read(allocation, offset, into)
    }

    fn write(&mut self, allocation: Address, offset: u64, from: &[u8]) -> Result<()> {
        self.clean.write(allocation, offset, from)
    }

    fn prepare(&mut self, backend: Backend, code: &[DeviceCode]) -> Result<()> {
        self.clean.prepare(backend, code)
    }

    unsafe fn launch(&mut self, launch: &KernelLaunch) -> Result<Vec<Outcome>> {
        // SAFETY: the caller's promise.
        unsafe { self.clean.launch(launch) }
    }

    fn async_error(&self) -> Result<Option<AsyncError>> {
        self.clean.async_error()
    }

    fn close(self: Box<Self>) -> Result<()> {
        if self.fault == Fault::HangAtClose {
            std::thread::sleep(Duration::MAX);
        }
        DESTROYED.fetch_add(1, Ordering::Relaxed);
        Box::new(self.clean).close()
    }

    fn gin(&mut self) -> Option<&mut dyn GinHost> {
        Some(self)
    }

    fn shmem(&mut self) -> Option<&mut dyn ShmemHost> {
        Some(self)
    }
}
