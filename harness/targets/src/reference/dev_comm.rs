//! A devComm, and the layout of its cells and barriers.

use std::sync::Arc;

use anyhow::Result;
use gin_api::{Backend, Placement};
use gin_device::Buffer;
use gin_kernels::abi::{
    Connection, Granted, HEADER_CONTEXT, HEADER_PEER, KernelComm, Producers, Resources,
    ncclDevComm, ncclGinBarrierHandle, ncclLsaBarrierHandle,
};
use gin_nic::core::HostMemory;

use crate::reference::fabric::Fabric;
use crate::reference::mailbox::Mailbox;
use crate::reference::proxy::Proxy;
use crate::reference::relay::{Direct, Relay};
use crate::reference::routes::Routes;
use crate::reference::window::{Registration, Window};

/// What fits in a request's header.
const MAX_CONTEXTS: i32 = 1 << (HEADER_PEER - HEADER_CONTEXT);

/// Fields drop in this order, so the proxy stops before its memory goes.
pub(crate) struct DevComm {
    pub proxy: Proxy,
    pub kernel_comm: KernelComm,
    pub granted: Granted,
    pub resource_window: Window,
    _registrations: [Registration; 2],
    /// The producers' state, the lanes, the signals and their shadows.
    _state: Arc<dyn Buffer>,
}

/// Hands out consecutive signal ids and bytes of the resource window.
struct Cursor {
    signals: i32,
    bytes: u64,
}

impl Cursor {
    fn signals(&mut self, count: i32) -> u32 {
        self.signals += count;
        (self.signals - count) as u32
    }

    fn buffer(&mut self, bytes: u64, align: u64) -> u32 {
        let start = self.bytes.next_multiple_of(align.max(8));
        self.bytes = start + bytes;
        start as u32
    }

    fn gin_barriers(&mut self, count: i32, team_size: i32) -> ncclGinBarrierHandle {
        ncclGinBarrierHandle { firstSignal: self.signals(2 * count * team_size) }
    }

    fn lsa_barriers(&mut self, count: i32) -> ncclLsaBarrierHandle {
        ncclLsaBarrierHandle { buffer: self.buffer(8 * count as u64, 8) }
    }
}

impl DevComm {
    /// Collective. `serial` keeps this devComm's contexts apart from all others.
    pub fn new(
        fabric: &Fabric,
        wanted: &Resources,
        serial: u64,
        relay: impl FnOnce(Direct) -> Box<dyn Relay>,
    ) -> Result<Self> {
        let (Fabric { device, endpoint, settings, .. }, placement) = (fabric, &fabric.teams());
        let contexts = match wanted.connection {
            Connection::None => 0,
            _ => {
                let asked = wanted.contexts.clamp(1, MAX_CONTEXTS) as u32;
                let rounded = asked.next_multiple_of(settings.connections as u32) as i32;
                rounded.min(settings.max_contexts.unwrap_or(i32::MAX)).min(MAX_CONTEXTS)
            }
        };
        let (mut kernel_comm, mut granted, resource_bytes) = lay_out(wanted, placement, contexts);
        granted.backend = if contexts > 0 { settings.backend } else { Backend::NONE }.0;
        let comm = &mut kernel_comm.comm;
        let lane_bytes = 8 * contexts as u64 * placement.ranks as u64;
        let cell_bytes = 8 * (contexts as u64 * comm.ginSignalCount as u64).max(1);
        let lanes = size_of::<Producers>() as u64;
        let (signals, shadows) = (lanes + lane_bytes, lanes + lane_bytes + cell_bytes);
        let state = device.allocate(shadows + cell_bytes)?;
        comm.tracksRequests = !settings.is_efa();
        comm.producers = state.address() as _;
        [comm.lastPosted, comm.signals, comm.shadows] =
            [lanes, signals, shadows].map(|offset| (state.address() + offset) as _);
        let mailbox = Mailbox::new(&**device, comm)?;
        let registrations = [
            Registration::new(endpoint, (&state, device.memory()), signals, cell_bytes)?,
            Registration::new(
                endpoint,
                (&mailbox.buffer, Arc::new(HostMemory)),
                0,
                mailbox.buffer.bytes(),
            )?,
        ];
        // Being collective, this also makes every rank's registrations ready for use.
        let resource_window =
            Window::new(fabric, &device.allocate(resource_bytes)?, 0, resource_bytes)?;
        comm.resourceWindow = resource_window.handle() as _;
        let routes = Routes {
            rank: placement.rank,
            first_context: serial << 32,
            signal_region: registrations[0].region,
            mailbox_region: registrations[1].region,
            signals_per_context: comm.ginSignalCount as u64,
            counters_per_context: comm.ginCounterCount as usize,
        };
        let connected =
            (0..placement.ranks).map(|peer| connects(wanted, placement, peer)).collect();
        let relay = relay(Direct {
            routes,
            mailbox: mailbox.clone(),
            endpoint: endpoint.clone(),
            splits_adds: settings.is_efa(),
        });
        let proxy = Proxy::start(mailbox, relay, connected, contexts as usize, settings.spin)?;
        Ok(Self {
            proxy,
            kernel_comm,
            granted,
            resource_window,
            _registrations: registrations,
            _state: state,
        })
    }
}

/// Everything in the `KernelComm` but its pointers, and how large its resource window must be.
pub(crate) fn lay_out(
    wanted: &Resources,
    placement: &Placement,
    contexts: i32,
) -> (KernelComm, Granted, u64) {
    let (ranks, node_size) = (placement.ranks as i32, placement.node_size as i32);
    let nodes = ranks / node_size;
    let mut cursor = Cursor { signals: wanted.signals, bytes: 8 };
    let granted = Granted {
        contexts,
        lsaSize: node_size,
        firstOwnSignal: cursor.signals(wanted.ownSignals),
        firstOwnCounter: wanted.counters as u32,
        ..Granted::default()
    };
    let comm = ncclDevComm {
        rank: placement.rank as i32,
        nRanks: ranks,
        lsaRank: placement.rank as i32 % node_size,
        lsaSize: node_size,
        ginContextCount: contexts as u32,
        ginCounterCount: wanted.counters + wanted.ownCounters,
        connectionStride: stride(wanted, placement).unwrap_or(0) as i32,
        strongByDefault: !wanted.weakOnly,
        lsaBarrier: cursor.lsa_barriers(wanted.lsaBarriers),
        hybridLsaBarrier: cursor.lsa_barriers(wanted.hybridBarriers),
        railGinBarrier: cursor.gin_barriers(wanted.railBarriers, nodes),
        worldGinBarrier: cursor.gin_barriers(wanted.worldBarriers, ranks),
        hybridRailBarrier: cursor.gin_barriers(wanted.hybridBarriers, nodes),
        hybridWorldBarrier: cursor.gin_barriers(wanted.hybridBarriers, ranks),
        ..ncclDevComm::default()
    };
    let mut kernel_comm = KernelComm {
        comm,
        ownWorldBarrier: cursor.gin_barriers(wanted.ownBarriers, ranks),
        ownRailBarrier: cursor.gin_barriers(wanted.ownBarriers, nodes),
        ownLsaBarrier: cursor.lsa_barriers(wanted.ownBarriers),
        ownBuffer: cursor.buffer(wanted.ownBufferBytes, wanted.ownBufferAlign),
        ..KernelComm::default()
    };
    kernel_comm.comm.ginSignalCount = cursor.signals;
    (kernel_comm, granted, cursor.bytes)
}

/// The distance between connected ranks, if they are evenly spaced.
fn stride(wanted: &Resources, placement: &Placement) -> Option<usize> {
    match wanted.connection {
        Connection::Full | Connection::Forced => Some(1),
        Connection::Rail => Some(placement.node_size),
        Connection::Stride => Some(wanted.stride as usize),
        Connection::None | Connection::Neighbours => None,
    }
}

fn connects(wanted: &Resources, placement: &Placement, peer: usize) -> bool {
    let distance = peer.abs_diff(placement.rank);
    match stride(wanted, placement) {
        Some(stride) => distance.is_multiple_of(stride),
        None => distance <= 1 || distance == placement.ranks - 1,
    }
}
