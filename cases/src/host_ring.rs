//! What the cases of the host-side calls share: each rank puts to the next, with kernels around it.

use gin_api::target::stream_call::{HostPut, HostSignal, Operation};
use gin_api::{
    Case, Data, DevComm, Feature, GinUse, Layout, Result, Script, Span, StreamWork, Test,
    WindowFlags,
};

use crate::scenario::{HEAD_START, KI, without_gin, worded};

const GUARD: u64 = 4 * KI;

/// Between nodes, where the calls go over the network.
pub fn host_case(id: &'static str, summary: &'static str) -> Case {
    Case::new(id, summary).needs(Feature::HostPuts).rules([19])
}

/// Within a node, where they are copies between the ranks' windows.
pub fn within_node(mut case: Case) -> Case {
    case.summary = worded(format!("{} The ranks share a node.", case.summary));
    case.uses(GinUse::WindowsOnly).layout(Layout::Packed).ranks(2)
}

/// The middle of a window that is a whole allocation, which is how most programs have theirs.
pub fn in_whole_window(t: &mut Test, name: &'static str, bytes: u64) -> Result<Span> {
    let allocation = t.allocate(bytes + 2 * GUARD)?;
    let window = t.register(name, allocation, 0..bytes + 2 * GUARD, WindowFlags::Symmetric)?;
    Ok(window.at(GUARD, bytes))
}

#[derive(Clone, Copy)]
pub struct Ring {
    pub src: Span,
    pub dst: Span,
    /// For the kernels that write sources and check destinations.
    pub kernels: DevComm,
    pub next: usize,
    pub prev: usize,
}

impl Ring {
    pub fn new(t: &mut Test, bytes: u64) -> Result<Self> {
        t.require_host_puts()?;
        let (src, dst) = (in_whole_window(t, "src", bytes)?, in_whole_window(t, "dst", bytes)?);
        let kernels = t.dev_comm(without_gin())?;
        let (rank, ranks) = (t.rank(), t.ranks());
        Ok(Self { src, dst, kernels, next: (rank + 1) % ranks, prev: (rank + ranks - 1) % ranks })
    }

    /// The same, on part `index` of parts of `bytes` bytes.
    pub fn slot(self, index: usize, bytes: u64) -> Self {
        Self { src: self.src.slot(index, bytes), dst: self.dst.slot(index, bytes), ..self }
    }

    /// A kernel that holds up the even ranks. Their neighbours would then see that a wait is early.
    pub fn pause(self, t: &Test) -> Script {
        let mut k = t.script(self.kernels);
        k.delay(HEAD_START * 2 * t.rank().is_multiple_of(2).into());
        k
    }

    /// A kernel that checks for `data` in `dst`.
    pub fn check(self, t: &Test, data: Data) -> Script {
        let mut k = t.script(self.kernels);
        k.expect(self.dst, data);
        k
    }

    pub fn put(self) -> HostPut {
        HostPut::new(self.next, self.dst, self.src)
    }

    /// A put that raises another signal than the default.
    pub fn put_on(self, context: i32, index: i32) -> Operation {
        let signal = HostSignal { context, index, ..HostSignal::of(self.next) };
        Operation::Put(HostPut { signal, ..self.put() })
    }

    /// Waits for `count` signals from the rank before, and checks for its source of `round`.
    pub fn receive(self, t: &Test, s: &mut StreamWork, count: i32, round: u64) {
        s.wait(self.prev, count);
        s.kernel(self.check(t, self.src.of(self.prev).round(round)));
    }

    /// A late kernel writes the source, which is put, awaited and checked.
    pub fn round(self, t: &Test, round: u64) -> StreamWork {
        let (mut s, mut k) = (StreamWork::default(), self.pause(t));
        k.fill(self.src, round);
        s.kernel(k);
        s.put(self.next, self.dst, self.src);
        self.receive(t, &mut s, 1, round);
        s
    }

    /// The same, from every rank to every rank in one group, with one wait. `src` and `dst` have a
    /// slot for each rank.
    pub fn alltoall_round(self, t: &Test, round: u64) -> StreamWork {
        let (rank, bytes) = (t.rank(), self.src.bytes / t.ranks() as u64);
        let peers = (rank..t.ranks()).chain(0..rank);
        let (mut s, mut k) = (StreamWork::default(), self.pause(t));
        k.fill(self.src, round);
        s.kernel(k);
        s.group(|s| {
            for peer in peers.clone() {
                s.put(peer, self.dst.slot(rank, bytes), self.src.slot(peer, bytes));
            }
        });
        s.wait_all(peers.clone().map(|peer| HostSignal::of(peer).times(1)));
        let mut k = t.script(self.kernels);
        for peer in peers {
            k.expect(self.dst.slot(peer, bytes), self.src.slot(rank, bytes).of(peer).round(round));
        }
        s.kernel(k);
        s
    }
}
