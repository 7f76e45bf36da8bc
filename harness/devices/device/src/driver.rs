//! The calls of a vendor's driver that the suite uses.

use std::ffi::c_void;
use std::time::Duration;

use anyhow::{Result, bail};
use gin_api::target::{Address, Segment};
use serde::{Deserialize, Serialize};

pub type IpcHandle = [u8; 64];

/// What a driver says of one GPU.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuInfo {
    pub model: String,
    /// Such as `0000:1b:00.0`.
    pub bus_id: String,
    /// As its compiler names it, such as `sm_90` or `gfx90a`.
    pub architecture: String,
    pub bytes: u64,
    /// The newest runtime that the driver supports.
    pub driver_version: String,
    /// Each is `None` if the driver cannot be asked.
    pub virtual_memory: Option<bool>,
    pub gpu_direct: Option<bool>,
    pub dma_buf: Option<bool>,
    /// The indices of the other GPUs whose memory it can reach.
    pub reaches: Vec<usize>,
    /// Its links to other GPUs that are not PCIe.
    pub links: Vec<PeerLink>,
    /// How much of its memory other PCI devices can map.
    pub bar_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PeerLink {
    pub to: usize,
    /// `NVLink` or `xGMI`.
    pub kind: String,
    pub hops: u32,
}

/// One GPU. Any thread may call.
pub trait Driver: Send + Sync {
    fn allocate(&self, bytes: u64) -> Result<Address>;

    /// Pinned host memory, which kernels reach at the same address.
    fn allocate_pinned(&self, bytes: u64) -> Result<Address>;

    /// One range of addresses that is made of `segments`. One copy stays within one of them.
    fn allocate_segments(&self, _segments: &[Segment]) -> Result<Address> {
        bail!("the suite cannot make segments with this driver")
    }

    /// # Safety
    /// As for `free`, from `allocate_segments` with `count` segments.
    unsafe fn free_segments(&self, _address: Address, _count: usize) {}

    fn export(&self, allocation: Address) -> Result<IpcHandle>;
    fn import(&self, handle: IpcHandle) -> Result<Address>;

    /// Gives the address at which kernels reach the range.
    ///
    /// # Safety
    /// The range must be whole pages that stay mapped until they are unpinned.
    unsafe fn pin(&self, address: Address, bytes: usize) -> Result<Address>;

    /// # Safety
    /// `address` must come from `allocate`, and nothing may use it afterwards.
    unsafe fn free(&self, address: Address);

    /// # Safety
    /// As for `free`, from `allocate_pinned`.
    unsafe fn free_pinned(&self, address: Address);

    /// # Safety
    /// As for `free`, from `import`.
    unsafe fn close_import(&self, address: Address);

    fn unpin(&self, address: Address);

    /// Lets this GPU's copies go straight to `other`'s memory.
    fn enable_peer(&self, other: usize) -> Result<()>;

    /// A stream whose work goes on while other streams' kernels spin.
    fn stream(&self) -> Result<Box<dyn Stream>>;

    /// Loads compiled code for good, and gives the handle of its kernel `name`.
    fn load(&self, image: &[u8], name: &str) -> Result<usize>;

    /// Bytes of device memory in use: by this process if that can be told, else by all.
    fn used_bytes(&self) -> Result<u64>;
}

/// Work runs in the order queued. Its memory must live until the stream has been synchronised.
pub trait Stream: Send {
    /// # Safety
    /// Both ranges must be device memory or pinned.
    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()>;

    /// Copies an aligned word of 4 or 8 bytes so that no kernel sees part of it.
    ///
    /// # Safety
    /// `to` must be device memory, and `from` pinned and already written.
    unsafe fn copy_word(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy(to, from, bytes) }
    }

    /// Copies two rows of `width` bytes, which start `pitch` bytes apart, to one run at `to`.
    ///
    /// # Safety
    /// `to` must be device memory, and the rows pinned.
    unsafe fn copy_rows(
        &self,
        to: Address,
        from: Address,
        width: usize,
        pitch: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.copy(to, from, width)?;
            self.copy(to + width as u64, from + pitch as u64, width)
        }
    }

    /// # Safety
    /// The range must be device memory.
    unsafe fn clear(&self, address: Address, bytes: usize) -> Result<()>;

    /// # Safety
    /// `kernel` must come from [`Driver::load`], and `arguments` point to what it takes.
    unsafe fn launch(
        &self,
        kernel: usize,
        blocks: u32,
        threads: u32,
        arguments: &mut [*mut c_void],
    ) -> Result<()>;

    fn synchronize(&self) -> Result<()>;

    /// Starts the device's clock, behind the work queued so far.
    fn start_clock(&self) -> Result<()>;

    /// Stops it, behind the work queued since.
    fn stop_clock(&self) -> Result<()>;

    /// Waits for the clock to stop, and reads it.
    fn read_clock(&self) -> Result<Duration>;

    /// From now on, work that is queued is only recorded. The limits that a capture puts on other
    /// calls hold for this thread alone.
    fn begin_capture(&self) -> Result<()>;

    /// Fails if some call has spoiled the capture.
    fn end_capture(&self) -> Result<Box<dyn Graph>>;

    /// The driver's own handle.
    fn raw(&self) -> *mut c_void;
}

/// Captured work, ready to run.
pub trait Graph {
    /// Queues it on `stream`, which is of the same driver.
    ///
    /// # Safety
    /// The memory of the captured work must live until the stream has been synchronised.
    unsafe fn launch(&self, stream: &dyn Stream) -> Result<()>;
}
