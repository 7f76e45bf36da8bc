//! Reduce-scatter: loads from the ranks of this node, and gets from all others.

use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use gin_api::Reduction;
use gin_endpoint::Operation;
use gin_softnic::{Location, Status};

use crate::fabric::Fabric;
use crate::window::{Registration, Window};

/// Collective.
///
/// # Safety
/// `src` must hold `count` floats for each rank, and `dst` must hold `count`.
pub(crate) unsafe fn reduce_scatter(
    fabric: &Fabric,
    (src, dst): (&Window, &Window),
    count: usize,
    op: Reduction,
) -> Result<()> {
    let (Fabric { job, device, endpoint, .. }, placement) = (fabric, fabric.teams());
    let bytes = 4 * count as u64;
    let my_part = placement.rank as u64 * bytes;
    let inbox = device.allocate(bytes)?;
    let registration = Registration::new(endpoint, (&inbox, device.memory()), 0, bytes)?;
    let (mut sums, mut part) = (vec![0f32; count], vec![0; 4 * count]);
    job.barrier();
    for peer in 0..placement.ranks {
        let address = if peer / placement.node_size == placement.rank / placement.node_size {
            src.lsa_bases[peer % placement.node_size] + my_part
        } else {
            let from = Location { key: src.registration.region, address: my_part };
            let to = Location { key: registration.region, address: 0 };
            let request = endpoint.post(peer, 0, Operation::Get { from, to, bytes });
            while !request.is_over() {
                thread::sleep(Duration::from_micros(50));
            }
            ensure!(request.status() == Status::Done, "a get from rank {peer} failed in the NIC");
            endpoint.settle()?;
            inbox.address()
        };
        // SAFETY: the inbox, or a part of `src` that the caller vouches for.
        unsafe { device.read(address, &mut part) }?;
        for (sum, bits) in sums.iter_mut().zip(part.as_chunks().0) {
            *sum += f32::from_ne_bytes(*bits);
        }
    }
    let divisor = if op == Reduction::Average { placement.ranks as f32 } else { 1.0 };
    let result: Vec<u8> = sums.iter().flat_map(|sum| (sum / divisor).to_ne_bytes()).collect();
    // SAFETY: the caller vouches for the size of `dst`.
    unsafe { device.write(dst.address, result.as_ptr(), result.len()) }?;
    job.barrier();
    Ok(())
}
