//! The program's own memory, which it can take away while it is registered.
//!
//! Hardware pins a region's pages, and goes on using them whatever the program maps in their place.
//! A process cannot pin, and reaches pages only by their address. After `munmap` a copy would kill
//! the program, and after a remap it would change the wrong pages. Such an access is a mistake on
//! hardware too, where data silently goes astray, so here it fails and is a finding. Taking the pages
//! away is no mistake in itself.
//!
//! Asking the kernel before each copy would be slow, and could not tell new pages from old. So
//! [`calls`] sees the functions that take pages away, and marks those [`pages`] of each region.
//! A copy holds its region's marks locked. A call sets its marks before it takes effect, and so
//! waits for a copy that is under way.
//!
//! Those calls come from within allocators. So they never allocate, and nobody allocates or frees
//! under a lock that they take. What a program does by a bare system call is not seen.

mod calls;
mod pages;
mod probe;

use std::sync::{Arc, Once};

use anyhow::Result;

use crate::core::{Atomic, GpuMemory, HostMemory, Memory};
use crate::verbs::error::{CallError, CallResult, invalid};
use crate::verbs::mapping_hooks;
use pages::Pages;

/// The way into `bytes` bytes at `address`, which the adapter `writes` or only reads. What the CPU
/// cannot read may be a GPU's.
pub fn open(
    address: u64,
    bytes: u64,
    writes: bool,
    gpu_memory: &GpuMemory,
) -> CallResult<Arc<dyn Memory>> {
    let end = address.checked_add(bytes).filter(|_| bytes > 0);
    let end = end.ok_or_else(|| invalid(format!("{bytes} bytes at {address:#x} are no range")))?;
    let fault = |what: String| {
        CallError::Misuse(libc::EFAULT, format!("{bytes} bytes at {address:#x} are {what}"))
    };
    if !probe::is_mapped(address..end) {
        return Err(fault("not all mapped".into()));
    }
    let of_gpu = |at: u64| {
        gpu_memory(at).map_err(|error| {
            let why = format!("{at:#x} is neither readable nor a GPU's: {error:#}");
            // This build may be unable to reach a GPU that the program does have.
            if at == address && probe::has_gpu_driver() {
                return CallError::Unable(libc::EFAULT, why);
            }
            fault(format!("not all readable: {why}"))
        })
    };
    let is_readable = |at| probe::is_readable(at).map_err(anyhow::Error::from);
    if !is_readable(address)? {
        return of_gpu(address);
    }
    // Rights change only between mappings, and a file can end only at a mapping's end.
    let mappings = probe::mappings(address..end);
    let edges = mappings.iter().flat_map(|it| [it.range.start, it.range.end - 1]);
    let samples: Vec<_> = edges.chain([address, end - 1]).collect();
    for &at in &samples {
        if !is_readable(at)? {
            of_gpu(at)?;
            // Hardware pins the host's pages in another way than a GPU's, and no copy serves both.
            return Err(fault(format!("the host's at first, and a GPU's at {at:#x}")));
        }
    }
    if let Some(at) = samples.iter().find(|&&at| writes && probe::is_read_only(at)) {
        return Err(fault(format!("not writable at {at:#x}")));
    }
    static WATCHING: Once = Once::new();
    WATCHING.call_once(|| mapping_hooks::watch(calls::watcher()));
    Ok(Arc::new(Guarded(Pages::watch(address..end, mappings))))
}

/// One region of host memory.
struct Guarded(Arc<Pages>);

impl Drop for Guarded {
    fn drop(&mut self) {
        self.0.unwatch();
    }
}

impl Memory for Guarded {
    fn check(&self, address: u64, bytes: u64, writes: bool) -> Result<()> {
        self.0.access(address, bytes, writes, || Ok(()))
    }

    unsafe fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise, and the pages stay during an access.
        self.0
            .access(address, into.len() as u64, false, || unsafe { HostMemory.read(address, into) })
    }

    unsafe fn write(&self, address: u64, from: &[u8]) -> Result<()> {
        // SAFETY: as in `read`.
        self.0
            .access(address, from.len() as u64, true, || unsafe { HostMemory.write(address, from) })
    }

    unsafe fn add(&self, address: u64, addend: u64) -> Result<()> {
        // SAFETY: as in `read`.
        self.0.access(address, 8, true, || unsafe { HostMemory.add(address, addend) })
    }

    unsafe fn modify(&self, address: u64, atomic: Atomic) -> Result<u64> {
        let bytes = atomic.bytes() as u64;
        // SAFETY: as in `read`.
        self.0.access(address, bytes, true, || unsafe { HostMemory.modify(address, atomic) })
    }
}
