//! The faults of windows and of the memory behind them.

use anyhow::Result;
use gin_api::Fault;
use gin_api::target::{Address, Comm, SEGMENT_BYTES};

use crate::reference::comm::Communicator;
use crate::reference::fabric::exchange;

/// The start and the size of the window that `fault` registers in place of this one. Collective.
pub(super) fn misplaced(
    fault: Fault,
    comm: &Communicator,
    address: Address,
    bytes: u64,
) -> Result<(Address, u64)> {
    let least = |mine: u64| {
        anyhow::Ok(exchange(&*comm.fabric.job, &mine)?.into_iter().fold(mine, u64::min))
    };
    let base = comm.allocations.range(..=address).next_back().map_or(address, |(base, _)| *base);
    Ok(match fault {
        Fault::SameWindowStart => (base + least(address - base)?, bytes),
        Fault::SameWindowSize => (address, least(bytes)?),
        Fault::FirstSegmentOnly => {
            (address, bytes.min(SEGMENT_BYTES - (address - base) % SEGMENT_BYTES))
        }
        _ => (address, bytes),
    })
}

/// Fills every allocation with zeros.
pub(super) fn clear(comm: &mut Communicator) -> Result<()> {
    let sizes = Vec::from_iter(comm.allocations.iter().map(|(base, it)| (*base, it.bytes())));
    sizes.into_iter().try_for_each(|(base, bytes)| comm.write(base, 0, &vec![0; bytes as usize]))
}
