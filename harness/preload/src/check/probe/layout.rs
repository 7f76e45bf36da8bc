//! NCCL's structs, as far as they say where a window's or a devComm's memory lies.

use std::ffi::c_void;

use anyhow::{Result, bail, ensure};
use gin_kernels::abi::{PROBE_SLOT_BYTES, ProbeRange, ProbeWatch};

use super::driver::Driver;
use crate::check::event::{Connection, Context, DevComm};

const API_MAGIC: u32 = 0xcafe_beef;
/// `NCCL_NET_DEVICE_GIN_PROXY`.
const PROXY: u8 = 2;
const MOST_CONNECTIONS: usize = 4;
/// How far past the last context's an array is watched, for ids that were not asked for.
const MARGIN: u64 = 64 << 10;
/// Counters share their allocation with other things, which start at multiples of this.
const HOST_ALIGNMENT: u64 = 512;

/// The start of an `ncclDevCommRequirements`.
#[repr(C)]
pub struct Requirements {
    _size_magic_and_version: [u64; 2],
    resources: *const Resources,
    _teams: *const c_void,
    _up_to_contexts: [u32; 8],
    signals: u32,
}

/// The start of an `ncclDevResourceRequirements`.
#[repr(C)]
struct Resources {
    next: *const Resources,
    _buffer: [u64; 3],
    signals: u32,
}

/// The signals that a program has asked for, as [`DevComm`] has them.
#[derive(Clone, Copy)]
pub struct Asked {
    signals: u32,
    listed: u32,
}

impl Requirements {
    /// # Safety
    /// NCCL must have accepted them.
    pub unsafe fn asked(&self) -> Asked {
        // SAFETY: the caller's promise.
        let list = unsafe { std::iter::successors(self.resources.as_ref(), |it| it.next.as_ref()) };
        Asked { signals: self.signals, listed: list.map(|it| it.signals).sum() }
    }
}

/// The start of an `ncclWindow_vidmem`.
#[derive(Default)]
#[repr(C)]
struct Window {
    _on_host: u64,
    flat_base: u64,
    lsa_rank: u32,
    _world_rank: u32,
    stride_in_4g: u32,
}

/// What `ncclGetLocalPointer` gives for the start of the window with that handle.
pub fn alias_of(driver: &Driver, handle: u64) -> Result<Option<u64>> {
    // SAFETY: it has only integers.
    let window: Window = unsafe { driver.read(handle)? };
    let offset = u64::from(window.lsa_rank * window.stride_in_4g) << 32;
    Ok((window.flat_base != 0).then_some(window.flat_base + offset))
}

/// An `ncclDevComm` from `ginHandles` on.
#[repr(C)]
struct GinFields {
    tables: [u64; MOST_CONNECTIONS],
    signals: u32,
    counters: u32,
    _shadows: u64,
    contexts: u32,
}

/// The start of an `ncclGinProxyGpuCtx_t`.
#[derive(Default)]
#[repr(C)]
struct ProxyContext {
    ranks: u32,
    queue_size: u32,
    queues: u64,
    _produced: u64,
    consumed: u64,
    counters: u64,
    signals: u64,
    signal_offsets: u64,
}

/// What differs between releases. All but the last are offsets in an `ncclDevComm`.
struct Layout {
    connection_count: usize,
    backends: usize,
    gin_fields: usize,
    context_bytes: u32,
}

impl Layout {
    /// # Safety
    /// `dev_comm` must point to one that NCCL has filled in.
    unsafe fn of(dev_comm: *const u8) -> Result<Self> {
        // SAFETY: the caller's promise. Before 2.30 these were the rank and the number of ranks.
        let [magic, version] = unsafe { dev_comm.cast::<[u32; 2]>().read() };
        let of_2_31 =
            Self { connection_count: 96, backends: 98, gin_fields: 104, context_bytes: 72 };
        let of_2_30 = Self { connection_count: 144, backends: 145, gin_fields: 152, ..of_2_31 };
        Ok(match (magic, version) {
            (API_MAGIC, 23003..23005) => Self { context_bytes: 48, ..of_2_30 },
            (API_MAGIC, 23005..23100) => of_2_30,
            (API_MAGIC, 23100..23200) => of_2_31,
            (API_MAGIC, 23200..) => Self { context_bytes: 80, ..of_2_31 },
            _ => bail!("the program must be built with the headers of NCCL 2.30.3 or later"),
        })
    }

    /// # Safety
    /// As [`Self::of`].
    unsafe fn gin_fields(&self, dev_comm: *const u8) -> GinFields {
        // SAFETY: the caller's promise.
        unsafe { dev_comm.add(self.gin_fields).cast::<GinFields>().read() }
    }
}

/// The table of its first connection, by which a devComm is known.
///
/// # Safety
/// `dev_comm` must point to one that NCCL has filled in.
pub unsafe fn first_table(dev_comm: *const u8) -> Option<u64> {
    // SAFETY: the caller's promise.
    unsafe { Some(Layout::of(dev_comm).ok()?.gin_fields(dev_comm).tables[0]) }
}

/// `None` for one without GIN.
///
/// # Safety
/// As [`first_table`].
pub unsafe fn describe(
    driver: &Driver,
    dev_comm: *const u8,
    asked: Asked,
) -> Result<Option<DevComm>> {
    // SAFETY: the caller's promise.
    let (layout, count, backend, gin) = unsafe {
        let layout = Layout::of(dev_comm)?;
        let (count, backend) =
            (*dev_comm.add(layout.connection_count), *dev_comm.add(layout.backends));
        let gin = layout.gin_fields(dev_comm);
        (layout, usize::from(count), backend, gin)
    };
    if count == 0 {
        return Ok(None);
    }
    ensure!(count <= MOST_CONNECTIONS, "this release of NCCL has a devComm of an unknown layout");
    ensure!(backend == PROXY, "the program has a devComm whose backend is not the proxy");
    let connection = |&table: &u64| {
        let stride = layout.context_bytes;
        let context = |index| read_context(driver, table + u64::from(index * stride), stride, &gin);
        let contexts =
            (0..gin.contexts.div_ceil(count as u32)).map(context).collect::<Result<_>>()?;
        Ok(Connection { table, stride, contexts })
    };
    Ok(Some(DevComm {
        connections: gin.tables[..count].iter().map(connection).collect::<Result<_>>()?,
        contexts: gin.contexts,
        signals: gin.signals,
        counters: gin.counters,
        signals_asked: asked.signals,
        signals_listed: asked.listed,
    }))
}

fn read_context(driver: &Driver, address: u64, bytes: u32, gin: &GinFields) -> Result<Context> {
    // SAFETY: it has only integers.
    let read: ProxyContext = unsafe { driver.read(address)? };
    ensure!(
        read.ranks > 0 && read.queue_size.is_power_of_two() && read.queues != 0,
        "this release of NCCL has contexts of an unknown layout"
    );
    let has_offsets = bytes as usize >= size_of::<ProxyContext>();
    let if_any = |count: u32, array: u64| if count == 0 { 0 } else { array };
    Ok(Context {
        ranks: read.ranks,
        queues: read.queues,
        queue_size: read.queue_size,
        slot_bytes: PROBE_SLOT_BYTES,
        consumed: read.consumed,
        counters: if_any(gin.counters, read.counters),
        signals: if_any(gin.signals, read.signals),
        signal_offsets: if has_offsets { if_any(gin.signals, read.signal_offsets) } else { 0 },
    })
}

/// The memory in which a devComm's requests, waits and resets show.
pub fn ranges_of(driver: &Driver, dev_comm: &DevComm) -> Result<Vec<ProbeRange>> {
    let range = |start: u64, bytes: u64, watch| ProbeRange { start, end: start + bytes, watch };
    let cells = |start, count: u32| range(start, 8 * u64::from(count), ProbeWatch::All);
    let margin = |array: ProbeRange, watch| -> Result<_> {
        let end = driver.allocation_of(array.start)?.end.min(array.end + MARGIN);
        Ok(ProbeRange { start: array.end, end, watch })
    };
    let mut ranges = Vec::new();
    for Connection { table, stride, contexts } in &dev_comm.connections {
        for context in contexts {
            let ranks = u64::from(context.ranks);
            let queue_bytes = u64::from(context.queue_size * context.slot_bytes);
            ranges.extend([
                range(context.queues, ranks * queue_bytes, ProbeWatch::Requests),
                range(context.consumed, ranks * 4, ProbeWatch::All),
                cells(context.counters, dev_comm.counters),
                cells(context.signals, dev_comm.signals),
                cells(context.signal_offsets, dev_comm.signals),
            ]);
        }
        ranges.retain(|range| range.start != 0);
        let Some(last) = contexts.last() else { continue };
        let counters = cells(last.counters, dev_comm.counters);
        ranges.push(ProbeRange { end: counters.end.next_multiple_of(HOST_ALIGNMENT), ..counters });
        for array in [last.signals, last.signal_offsets].into_iter().filter(|&array| array != 0) {
            ranges.push(margin(cells(array, dev_comm.signals), ProbeWatch::All)?);
        }
        let table = range(*table, u64::from(*stride) * contexts.len() as u64, ProbeWatch::Fatal);
        ranges.push(margin(table, ProbeWatch::Fatal)?);
    }
    Ok(ranges)
}
