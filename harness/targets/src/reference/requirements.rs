//! Refusing the requirements for a devComm that cannot be met.

use anyhow::Result;
use gin_api::{Backend, Placement};
use gin_kernels::abi::{Connection, Resources};

use crate::reference::dev_comm::lay_out;
use crate::reference::emulation::EFA_CELLS;
use crate::reference::fabric::{Fabric, invalid, unsupported};

const CALL: &str = "ncclDevCommCreate";
/// NCCL 2.30.0.
const FIRST_VERSIONED: u32 = 23000;

/// Whether `lay_out` can number everything without overflow, erring on the safe side.
fn fits_in_handles(wanted: &Resources, placement: &Placement) -> bool {
    let sum = |counts: &[i32]| counts.iter().copied().map(i128::from).sum::<i128>();
    let Resources { hybridBarriers, lsaBarriers, railBarriers, worldBarriers, ownBarriers, .. } =
        *wanted;
    let barriers = sum(&[hybridBarriers, lsaBarriers, railBarriers, worldBarriers, ownBarriers]);
    // A hybrid barrier has two signals for each rank, twice.
    let signals =
        sum(&[wanted.signals, wanted.ownSignals]) + 4 * barriers * placement.ranks as i128;
    let counters = sum(&[wanted.counters, wanted.ownCounters]);
    let bytes =
        8 * barriers + i128::from(wanted.ownBufferAlign) + i128::from(wanted.ownBufferBytes);
    signals.max(counters).max(bytes) <= i32::MAX.into()
}

pub(crate) fn check(fabric: &Fabric, wanted: &Resources) -> Result<()> {
    let (settings, placement) = (&fabric.settings, &fabric.teams());
    let gin = wanted.connection != Connection::None;
    let gin_resources = [
        wanted.signals,
        wanted.counters,
        wanted.hybridBarriers,
        wanted.railBarriers,
        wanted.worldBarriers,
    ];
    let rail = wanted.connection == Connection::Rail;
    let uneven = wanted.stride < 1 || !placement.node_size.is_multiple_of(wanted.stride as usize);
    [
        (wanted.uninitialised, "the requirements were not initialised"),
        (!gin && gin_resources.iter().any(|&count| count > 0), "GIN resources need a connection"),
        (gin && !settings.gin_enabled, "GIN is disabled by NCCL_GIN_ENABLE"),
        (gin && !rail && !settings.cross_nic, "NCCL_CROSS_NIC=0 allows only rail connections"),
        (rail && wanted.worldBarriers > 0, "a world barrier needs a full connection"),
        (wanted.connection == Connection::Stride && uneven, "the stride must divide the node size"),
        (
            ![Backend::NONE, settings.backend].contains(&Backend(wanted.backend)),
            "there is no such backend here",
        ),
        (!fits_in_handles(wanted, placement), "the resources do not fit in 32-bit handles"),
        (wanted.signals > settings.signal_pool, "the signal pool is too small"),
        (wanted.counters > settings.counter_pool, "the counter pool is too small"),
    ]
    .into_iter()
    .find(|(applies, _)| *applies)
    .map_or(Ok(()), |(_, reason)| Err(invalid(CALL, reason)))?;
    if gin && settings.is_efa() { check_efa(wanted, placement) } else { Ok(()) }
}

/// The version that a devComm gets for a program that was built with `version`, if it has one.
pub(crate) fn check_version(version: u32, wanted: &Resources) -> Result<Option<u32>> {
    let is_versioned = version >= FIRST_VERSIONED;
    if !is_versioned && wanted.connection != Connection::None {
        return Err(unsupported(CALL, "a program this old must be compiled again to use GIN"));
    }
    Ok(is_versioned.then_some(version))
}

fn check_efa(wanted: &Resources, placement: &Placement) -> Result<()> {
    let comm = lay_out(wanted, placement, 1).0.comm;
    let per_context = i64::from(comm.ginSignalCount) + i64::from(comm.ginCounterCount);
    [
        (!wanted.weakOnly, "strong signals are required, and the backend has none"),
        (!wanted.noVaSignals, "VA signals are required, and the backend has none"),
        (
            per_context * i64::from(wanted.contexts.max(1)) > EFA_CELLS,
            "the backend has too few cells",
        ),
    ]
    .into_iter()
    .find(|(applies, _)| *applies)
    .map_or(Ok(()), |(_, reason)| Err(unsupported(CALL, reason)))
}
