//! One rank's simulated program. Each call is broken down as NCCL's proxy backend does it, and has the
//! line of its caller for a site.

use std::panic::Location;

use gin_nic::gate::{Signalling, Transfer};
use gin_preload::check::event::{AccessKind, What};

use crate::check::spans::{Bytes, bytes_at};
use crate::check::tests::memory_map::{self as map, ALIAS, CONTEXTS, INLINE, SIGNALS_ASKED, place};

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Access(AccessKind, Bytes),
    Request {
        context: u32,
        peer: u32,
        transfer: Transfer,
        signal: Option<Signalling>,
        counter: Option<u32>,
    },
    /// Spins on the word at `address` until the cell at `cell` reaches `least`. A put adds 1 to its first byte's.
    Wait {
        kind: AccessKind,
        address: u64,
        cell: u64,
        least: u64,
    },
    Flush {
        context: u32,
    },
    /// A store to `address` that zeroes `cell`.
    Reset {
        address: u64,
        cell: u64,
    },
    NextKernel,
    /// Between two kernels, the hosts meet, or this one is busy, or it copies some bytes.
    Meet,
    Sleep {
        seconds: u64,
    },
    Copy {
        is_store: bool,
        bytes: Bytes,
    },
    /// The hosts meet while the kernel stays running, and talk with it through mapped memory.
    MeetWhileRunning,
    /// A kernel spins on the word at `address`. For so long the process tells of `meanwhile` and nothing
    /// else, and then it goes on beside that kernel.
    BesideWait {
        address: u64,
        seconds: u64,
        meanwhile: Vec<What>,
    },
    /// Between two kernels, the stream waits for that VA signal.
    StreamWait {
        address: u64,
    },
}

#[derive(Clone, Copy)]
pub enum Signal {
    None,
    Strong(u32),
    Weak(u32),
    Add(u32, u64),
    StrongVa(u64),
    WeakVa(u64),
}

#[derive(Clone, Debug)]
pub struct Program {
    pub rank: u32,
    pub ranks: u32,
    /// Each with its site.
    pub ops: Vec<(u32, Op)>,
    /// Of the calls that follow.
    pub context: u32,
    pub counter: Option<u32>,
    pub site: Option<u32>,
    barriers: [u64; CONTEXTS as usize],
    fenced_barriers: [u64; CONTEXTS as usize],
}

impl Program {
    pub fn new(rank: u32, ranks: u32) -> Self {
        let (ops, context, counter, site, barriers, fenced_barriers) = Default::default();
        Self { rank, ranks, ops, context, counter, site, barriers, fenced_barriers }
    }

    pub fn next(&self) -> u32 {
        (self.rank + 1) % self.ranks
    }

    pub fn previous(&self) -> u32 {
        (self.rank + self.ranks - 1) % self.ranks
    }

    #[track_caller]
    pub fn push(&mut self, op: Op) {
        self.ops.push((self.site.unwrap_or(Location::caller().line()), op));
    }

    #[track_caller]
    pub fn access(&mut self, kind: AccessKind, bytes: &Bytes) {
        self.push(Op::Access(kind, ALIAS + bytes.start..ALIAS + bytes.end));
    }

    #[track_caller]
    pub fn load(&mut self, bytes: &Bytes) {
        self.access(AccessKind::Load, bytes);
    }

    #[track_caller]
    pub fn store(&mut self, bytes: &Bytes) {
        self.access(AccessKind::Store, bytes);
    }

    #[track_caller]
    fn request(&mut self, peer: u32, transfer: Transfer, signal: Signal) {
        let (context, counter) = (self.context, self.counter.take());
        let indexed = |id| map::signal_place(self.ranks, context, id);
        let (cell, addend, is_strong) = match signal {
            Signal::None => {
                return self.push(Op::Request { context, peer, transfer, signal: None, counter });
            }
            Signal::Strong(id) => (indexed(id), None, true),
            Signal::Weak(id) => (indexed(id), None, false),
            Signal::Add(id, addend) => (indexed(id), Some(addend), true),
            Signal::StrongVa(offset) => (place(offset), None, true),
            Signal::WeakVa(offset) => (place(offset), None, false),
        };
        let is_apart =
            matches!(signal, Signal::StrongVa(_) | Signal::WeakVa(_)) && transfer != Transfer::None;
        let signal = Some(Signalling { cell, addend, is_strong });
        if is_apart {
            self.push(Op::Request { context, peer, transfer, signal: None, counter });
            self.push(Op::Request {
                context,
                peer,
                transfer: Transfer::None,
                signal,
                counter: None,
            });
        } else {
            self.push(Op::Request { context, peer, transfer, signal, counter });
        }
    }

    #[track_caller]
    pub fn put(&mut self, peer: u32, to: &Bytes, from: &Bytes, signal: Signal) {
        let transfer = Transfer::Put {
            from: place(from.start),
            to: place(to.start),
            bytes: to.end - to.start,
        };
        self.request(peer, if to.is_empty() { Transfer::None } else { transfer }, signal);
    }

    #[track_caller]
    pub fn put_value(&mut self, peer: u32, to: u64, signal: Signal) {
        self.request(peer, Transfer::Put { from: INLINE, to: place(to), bytes: 8 }, signal);
    }

    #[track_caller]
    pub fn signal(&mut self, peer: u32, signal: Signal) {
        self.request(peer, Transfer::None, signal);
    }

    #[track_caller]
    pub fn get(&mut self, peer: u32, to: &Bytes, from: &Bytes) {
        let transfer = Transfer::Get {
            from: place(from.start),
            to: place(to.start),
            bytes: to.end - to.start,
        };
        self.request(peer, transfer, Signal::None);
    }

    #[track_caller]
    fn wait_at(&mut self, address: u64, least: u64) {
        self.push(Op::Wait { kind: AccessKind::StrongLoad, address, cell: address, least });
    }

    #[track_caller]
    pub fn wait(&mut self, id: u32, least: u64) {
        self.wait_at(map::context(self.ranks, self.context).signals + 8 * u64::from(id), least);
    }

    #[track_caller]
    pub fn wait_counter(&mut self, id: u32, least: u64) {
        self.wait_at(map::context(self.ranks, self.context).counters + 8 * u64::from(id), least);
    }

    /// For a VA signal, or for `least` puts that start at `offset`.
    #[track_caller]
    pub fn poll(&mut self, kind: AccessKind, offset: u64, least: u64) {
        self.push(Op::Wait { kind, address: ALIAS + offset, cell: map::address(offset), least });
    }

    #[track_caller]
    pub fn flush(&mut self) {
        self.push(Op::Flush { context: self.context });
    }

    #[track_caller]
    pub fn reset(&mut self, id: u32) {
        let (context, offset) = (map::context(self.ranks, self.context), 8 * u64::from(id));
        self.push(Op::Access(AccessKind::StrongLoad, bytes_at(context.signals + offset, 8)));
        self.push(Op::Reset {
            address: context.signal_offsets + offset,
            cell: context.signals + offset,
        });
    }

    #[track_caller]
    pub fn reset_counter(&mut self, id: u32) {
        let address = map::context(self.ranks, self.context).counters + 8 * u64::from(id);
        self.push(Op::Reset { address, cell: address });
    }

    #[track_caller]
    pub fn barrier(&mut self, fences_puts: bool) {
        let context = self.context as usize;
        self.barriers[context] += 1;
        self.fenced_barriers[context] += u64::from(fences_puts);
        let (rank, ranks) = (self.rank, self.ranks);
        let peers = (1..ranks + u32::from(fences_puts)).map(|step| (rank + step) % ranks);
        for peer in peers.clone() {
            self.signal(peer, Signal::Strong(SIGNALS_ASKED + rank));
        }
        for peer in peers {
            let counts = if peer == rank { self.fenced_barriers } else { self.barriers };
            self.wait(SIGNALS_ASKED + peer, counts[context]);
        }
    }
}
