//! The collectives. Each rank loads its part from the ranks of its node, and gets it from all others.

use anyhow::{Context, Result};
use gin_api::Reduction;
use gin_api::target::Address;
use gin_api::target::stream_call::{Collective, CollectiveKind};
use gin_nic::core::Location;
use gin_nic::gin::Operation;

use crate::reference::fabric::Fabric;
use crate::reference::window::{Registration, Windows, locate};

const NO_WINDOW: &str = "a collective's buffer is in no window";

/// Collective.
pub(crate) fn run(fabric: &Fabric, windows: &Windows, call: &Collective) -> Result<()> {
    let (Collective { kind, src, dst, count }, rank) = (*call, fabric.teams().rank as u64);
    let bytes = 4 * count;
    let is_in_place = kind == CollectiveKind::AllGather && src == dst + rank * bytes;
    let parts = fetch_parts(fabric, windows, bytes, |peer| match kind {
        CollectiveKind::AllToAll => src + rank * bytes,
        _ if is_in_place => dst + peer * bytes,
        _ => src,
    })?;
    let result = if kind == CollectiveKind::AllReduce { sum(&parts, 1.0) } else { parts.concat() };
    store(fabric, windows, dst, &result)
}

/// Collective.
pub(crate) fn reduce_scatter(
    fabric: &Fabric,
    windows: &Windows,
    [src, dst]: [Address; 2],
    count: usize,
    op: Reduction,
) -> Result<()> {
    let (placement, bytes) = (fabric.teams(), 4 * count as u64);
    let parts = fetch_parts(fabric, windows, bytes, |_| src + placement.rank as u64 * bytes)?;
    let divisor = if op == Reduction::Average { placement.ranks as f32 } else { 1.0 };
    store(fabric, windows, dst, &sum(&parts, divisor))
}

/// `bytes` bytes of every rank. `place_of` gives this rank's address of the same place in a window.
fn fetch_parts(
    fabric: &Fabric,
    windows: &Windows,
    bytes: u64,
    place_of: impl Fn(u64) -> Address,
) -> Result<Vec<Vec<u8>>> {
    let (Fabric { job, device, endpoint, .. }, placement) = (fabric, fabric.teams());
    let inbox = device.allocate(bytes)?;
    let registration = Registration::new(endpoint, (&inbox, device.memory()), 0, bytes)?;
    job.barrier();
    let fetch = |peer: usize| {
        let (window, offset) = locate(windows, place_of(peer as u64), bytes).context(NO_WINDOW)?;
        let address = if peer / placement.node_size == placement.rank / placement.node_size {
            window.lsa_bases[peer % placement.node_size] + offset
        } else {
            let from = Location { key: window.registration.region, address: offset };
            let to = Location { key: registration.region, address: 0 };
            fabric.transfer(peer, Operation::Get { from, to, bytes })?;
            endpoint.settle()?;
            inbox.address()
        };
        let mut part = vec![0; bytes as usize];
        // SAFETY: it is the inbox, or a range that `locate` has found in a window.
        unsafe { device.read(address, &mut part) }.map(|()| part)
    };
    let parts = (0..placement.ranks).map(fetch).collect::<Result<_>>()?;
    // A result may overwrite what a peer has yet to read.
    job.barrier();
    Ok(parts)
}

fn sum(parts: &[Vec<u8>], divisor: f32) -> Vec<u8> {
    let total = |index: usize| -> f32 {
        parts.iter().map(|part| f32::from_ne_bytes(part.as_chunks().0[index])).sum()
    };
    (0..parts[0].len() / 4).flat_map(|index| (total(index) / divisor).to_ne_bytes()).collect()
}

fn store(fabric: &Fabric, windows: &Windows, dst: Address, result: &[u8]) -> Result<()> {
    locate(windows, dst, result.len() as u64).context(NO_WINDOW)?;
    // SAFETY: the range is in a window.
    unsafe { fabric.device.write(dst, result.as_ptr(), result.len()) }
}
