//! The process's one adapter, and what the verbs and the mlx5 queues both need of it.

use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::core::{
    Adapter, Domain, HostMemory, Key, Memory, Nic, Peer, QueuePair, Queues, Refused, Transition,
    Transport, Verb,
};
use anyhow::{Context, Result, ensure};

use crate::verbs::error::{CallError, CallResult, invalid};
use crate::verbs::{START, Setup};

/// The limits of a ConnectX adapter, as far as this one states them.
pub const LOG_MAX_QUEUE: u32 = 15;
pub const LOG_MAX_COMPLETIONS: u32 = 22;
pub const MAX_MESSAGE_BYTES: u64 = 1 << 31;
/// What the port states, and so what the verbs allow.
pub const PORT_MESSAGE_BYTES: u32 = 1 << 30;
/// Numbers of queue pairs and of packets have 24 bits.
pub const NUMBER_MASK: u32 = (1 << 24) - 1;
/// Set in the key of GPU memory, so that a request's sender can tell where it lands.
const GPU_KEY: Key = 1;

pub struct Hca {
    pub adapter: Adapter,
    setup: Setup,
    host_memory: Arc<dyn Memory>,
    last_key: AtomicU32,
    last_number: AtomicU32,
}

impl Hca {
    pub fn get() -> CallResult<&'static Self> {
        static HCA: OnceLock<Result<Hca>> = OnceLock::new();
        let started = HCA.get_or_init(Self::start).as_ref();
        started.map_err(|error| CallError::Unable(libc::ENODEV, format!("{error:#}")))
    }

    fn start() -> Result<Self> {
        let setup = START.lock().take().context("it has not been installed")?()?;
        let adapter = Adapter::start(&setup.subnet.listener, setup.subnet.address, None)?;

        Ok(Self {
            adapter,
            setup,
            host_memory: Arc::new(HostMemory),
            last_key: AtomicU32::new(0),
            last_number: AtomicU32::new(0),
        })
    }

    pub fn nic(&self) -> &Nic {
        self.adapter.nic()
    }

    pub fn lid(&self) -> u16 {
        self.setup.subnet.address as u16 + 1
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
        Ok(serial << 8 | Key::from(self.lid() as u8 & 0x7f) << 1 | gpu)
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

    /// The way into `bytes` bytes at `address`. What the CPU cannot read is taken for a GPU's.
    pub fn memory_at(&self, address: u64, bytes: u64) -> CallResult<Arc<dyn Memory>> {
        let last = bytes.checked_sub(1).and_then(|it| address.checked_add(it));
        let last =
            last.ok_or_else(|| invalid(format!("{bytes} bytes at {address:#x} are no range")))?;
        let not_mapped = || {
            CallError::Misuse(
                libc::EFAULT,
                format!("{bytes} bytes at {address:#x} are not all mapped"),
            )
        };
        let start = address - address % rustix::param::page_size() as u64;
        let length = (last - start).saturating_add(1) as usize;
        // SAFETY: with `MS_ASYNC` it only looks the pages up.
        if unsafe { libc::msync(start as *mut _, length, libc::MS_ASYNC) } != 0 {
            return Err(not_mapped());
        }
        match (is_readable(address)?, is_readable(last)?) {
            (true, true) => Ok(self.host_memory.clone()),
            _ => (self.setup.gpu_memory)(address).map_err(|error| {
                let why = format!("{address:#x} is neither readable nor a GPU's: {error:#}");
                CallError::Unable(libc::EFAULT, why)
            }),
        }
    }

    pub fn create_pair(&self, domain: Domain, queues: Queues) -> Arc<QueuePair> {
        // Neighbours' numbers differ too.
        let first_number = u32::from(self.lid() as u8) << 12 | 0x100;
        self.adapter.create_pair(first_number, domain, Transport::Reliable(queues))
    }

    pub fn change(&self, pair: &QueuePair, transition: Transition) -> CallResult {
        let changed = self.adapter.change(pair, transition);
        changed.map_err(|error| invalid(format!("queue pair {:#x}: {error}", pair.number)))
    }

    /// Makes `pair` ready to receive from queue pair `number` of the port with `lid`.
    pub fn connect(
        &self,
        pair: &QueuePair,
        lid: u16,
        number: u32,
        psn: u32,
        min_rnr_timer: u8,
    ) -> CallResult {
        let peer = Peer { address: u32::from(lid).wrapping_sub(1), pair: number & NUMBER_MASK };
        let (psn, rnr_delay) = (psn & NUMBER_MASK, rnr_delay(min_rnr_timer));
        self.change(pair, Transition::ReadyToReceive { peer, psn, rnr_delay })?;
        let link = |(contact, ranks)| self.adapter.link(peer.address, &contact, ranks);
        // Hardware takes any LID here, and fails the first request.
        if let Err(error) = self.setup.subnet.find(peer.address).and_then(link) {
            self.nic().report(Refused::Connection { queue_pair: pair.number, lid }, error);
        }
        Ok(())
    }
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

/// The kernel reads the byte, and so an unreadable one is an error and not a signal.
fn is_readable(address: u64) -> Result<bool> {
    let (_reader, writer) = std::io::pipe()?;
    // SAFETY: the kernel checks the pointer.
    Ok(unsafe { libc::write(writer.as_raw_fd(), address as *const _, 1) } == 1)
}
