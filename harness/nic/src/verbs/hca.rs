//! The process's one adapter, and what the verbs and the mlx5 queues both need of it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::core::{
    Adapter, Address, Domain, Key, Memory, Nic, Peer, QueuePair, Queues, Reason, Refused, Span,
    Terms, Transition, Transport, Verb,
};
use anyhow::{Context, Result, anyhow, ensure};

use crate::verbs::error::{CallError, CallResult, invalid};
use crate::verbs::port::{self, BadRoute, Link, Mtu, Port, Route};
use crate::verbs::{START, Setup, fork, host_memory};

/// The limits of a ConnectX adapter, as far as this one states them.
pub const LOG_MAX_QUEUE: u32 = 15;
pub const LOG_MAX_COMPLETIONS: u32 = 22;
pub const LOG_MAX_READS: u32 = 4;
pub const MAX_MESSAGE_BYTES: u64 = 1 << 31;
/// What the port states, and so what the verbs allow.
pub const PORT_MESSAGE_BYTES: u32 = 1 << 30;
/// Numbers of queue pairs and of packets have 24 bits.
pub const NUMBER_MASK: u32 = (1 << 24) - 1;
/// Set in the key of GPU memory, so that a request's sender can tell where it lands.
const GPU_KEY: Key = 1;
/// No adapter has this address.
pub const NOWHERE: Address = Address::MAX;

pub struct Hca {
    pub adapter: Adapter,
    setup: Setup,
    last_key: AtomicU32,
    last_number: AtomicU32,
}

impl Hca {
    pub fn get() -> CallResult<&'static Self> {
        static HCA: OnceLock<Result<Hca>> = OnceLock::new();
        if fork::is_child() {
            fork::explain();
            return Err(CallError::Quiet(libc::ENODEV));
        }
        let started = HCA.get_or_init(Self::start).as_ref();
        started.map_err(|error| CallError::Unable(libc::ENODEV, format!("{error:#}")))
    }

    fn start() -> Result<Self> {
        fork::watch();
        let setup = START.lock().take().context("it has not been installed")?()?;
        let adapter = Adapter::start(&setup.subnet.listener, setup.subnet.address, None)?;

        Ok(Self { adapter, setup, last_key: AtomicU32::new(0), last_number: AtomicU32::new(0) })
    }

    pub fn nic(&self) -> &Nic {
        self.adapter.nic()
    }

    pub fn address(&self) -> Address {
        self.setup.subnet.address
    }

    pub fn port(&self) -> Port {
        self.setup.port
    }

    /// Differs between neighbours, and is never 0.
    fn mark(&self) -> u32 {
        self.address() % 0x7f + 1
    }

    /// A number for a domain, a queue or the like.
    pub fn new_number(&self) -> u32 {
        self.last_number.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// No key comes twice, and neighbours' keys differ, so a stale or misdirected one is refused.
    pub fn new_key(&self, memory: &dyn Memory) -> Result<Key> {
        let serial = self.last_key.fetch_add(1, Ordering::Relaxed) + 1;
        ensure!(serial <= NUMBER_MASK, "it has run out of keys");
        let gpu = if memory.defers() { GPU_KEY } else { 0 };
        Ok(serial << 8 | self.mark() << 1 | gpu)
    }

    /// Whether faults must leave `verb` alone.
    pub fn spares(&self, verb: &Verb) -> bool {
        let lands_at = match verb {
            Verb::Write { to: at, .. } | Verb::Atomic { cell: at, .. } => Some(at),
            Verb::Read { into, .. } => into.first().map(|span| &span.at),
            _ => None,
        };
        self.setup.spares_host_memory && lands_at.is_none_or(|at| at.key & GPU_KEY == 0)
    }

    /// Whether what `verb` brings stays out of sight until a flush.
    pub fn needs_flush(&self, verb: &Verb) -> bool {
        let is_in_gpu = |span: &Span| span.at.key & GPU_KEY != 0;
        self.setup.gpu_needs_flush
            && matches!(verb, Verb::Read { into, .. } if into.iter().any(is_in_gpu))
    }

    /// The way into `bytes` bytes at `address`. What the CPU cannot read is taken for a GPU's.
    pub fn memory_at(&self, address: u64, bytes: u64) -> CallResult<Arc<dyn Memory>> {
        host_memory::open(address, bytes, false, &self.setup.gpu_memory)
    }

    pub fn writable_memory_at(&self, address: u64, bytes: u64) -> CallResult<Arc<dyn Memory>> {
        host_memory::open(address, bytes, true, &self.setup.gpu_memory)
    }

    pub fn create_pair(&self, domain: Domain, queues: Queues) -> Arc<QueuePair> {
        // Neighbours' numbers differ too.
        let first_number = self.mark() << 12 | 0x100;
        self.adapter.create_pair(first_number, domain, Transport::Reliable(queues))
    }

    pub fn change(&self, pair: &QueuePair, transition: Transition) -> CallResult {
        let changed = self.adapter.change(pair, transition);
        changed.map_err(|error| invalid(format!("queue pair {:#x}: {error}", pair.number)))
    }

    /// The adapter that `route` names, unless hardware would refuse the route at once.
    pub fn check_route(&self, route: Route) -> CallResult<Address> {
        self.port().check(route).map_err(|error| match error {
            // The kernel asks the network for its MAC address, and gets no answer.
            BadRoute::NoDestination(_) => CallError::Misuse(libc::ETIMEDOUT, error.to_string()),
            BadRoute::NoHeader => {
                self.nic().report(Refused::Path, Reason::NoRoutingHeader);
                CallError::Quiet(libc::EINVAL)
            }
            BadRoute::NoSource(_) | BadRoute::MixedVersions(_) => invalid(error),
        })
    }

    /// Makes the way along `route` for requests of `pair`, and gives the adapter that they go to.
    /// Where there is none, that is a finding, and hardware fails the first request.
    pub fn follow(&self, pair: &QueuePair, route: Route) -> CallResult<Address> {
        let (address, queue_pair) = (self.check_route(route)?, pair.number);
        let gid = route.header.map(|header| header.destination);
        let refused = match gid {
            Some(gid) if self.port().link == Link::Roce => {
                Refused::RoceConnection { queue_pair, gid }
            }
            _ => Refused::Connection { queue_pair, lid: route.lid },
        };
        if let Some(gid) = gid.filter(|&gid| self.port().holder_of(gid) != Some(address)) {
            self.nic().report(refused, anyhow!("that port does not have GID {gid}"));
            return Ok(NOWHERE);
        }
        if route.mac.is_some_and(|mac| mac != port::mac(address)) {
            self.nic().report(refused, anyhow!("the path does not have that port's MAC address"));
            return Ok(NOWHERE);
        }
        let link = |(contact, ranks)| self.adapter.link(address, &contact, ranks);
        if let Err(error) = self.setup.subnet.find(address).and_then(link) {
            self.nic().report(refused, error);
        }
        Ok(address)
    }

    /// Takes `pair` to RTR.
    pub fn make_ready(&self, pair: &QueuePair, receiving: Receiving) -> CallResult {
        let Receiving { peer, mtu_code, psn, min_rnr_timer, answers_fetches } = receiving;
        let (number, port_mtu) = (pair.number, self.port().mtu.bytes());
        let mtu = Mtu::of_code(mtu_code).ok_or_else(|| {
            invalid(format!("queue pair {number:#x}: {mtu_code} is not the code of an MTU"))
        })?;
        let find = |RemotePair { route, number, class }| {
            let address = self.follow(pair, route)?;
            self.nic().note_traffic_class(class.into());
            CallResult::Ok(Peer { address, pair: number & NUMBER_MASK })
        };
        let peer = peer.map(find).transpose()?;
        let (psn, rnr_delay) = (psn & NUMBER_MASK, rnr_delay(min_rnr_timer));
        let terms = Terms { psn, rnr_delay, mtu: mtu.bytes(), port_mtu, answers_fetches };
        self.change(pair, Transition::ReadyToReceive { peer, terms })
    }
}

/// A queue pair of another port, or of this one.
#[derive(Clone, Copy)]
pub struct RemotePair {
    pub route: Route,
    pub number: u32,
    /// The path's service level on InfiniBand, or its type of service on RoCE.
    pub class: u8,
}

/// What a program gives a queue pair on its way to RTR.
pub struct Receiving {
    /// Neither end of a dynamic connection has one.
    pub peer: Option<RemotePair>,
    pub mtu_code: u32,
    pub psn: u32,
    pub min_rnr_timer: u8,
    pub answers_fetches: bool,
}

/// InfiniBand's codes count in steps of 10 microseconds: 1, 2, 3, 4, 6, 8, 12 and so on. 0 is the longest.
fn rnr_delay(code: u8) -> Duration {
    let steps: u64 = match code & 31 {
        0 => 1 << 16,
        1 => 1,
        code => (2 + u64::from(code % 2)) << (code / 2 - 1),
    };
    Duration::from_micros(10 * steps)
}
