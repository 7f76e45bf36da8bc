//! Writing down what a kernel is to do, and what it should find.

use std::time::Duration;

use gin_kernels::Kernel;
use gin_kernels::abi::{
    BarrierKind, Cell, CellKind, Code, Coop, MAX_BLOCKS, MAX_THREADS, Query, Step, ValueType,
    WIDEST_WARP,
};

use crate::expect::Expect;
use crate::target::Program;
use crate::target::peer_number;
use crate::{Data, DevComm, Entry, Span};

/// How long [`Script::poll`] waits for something that should take microseconds.
const PATIENCE: Duration = Duration::from_secs(3);

/// A change that a launch makes to this rank's memory.
pub(crate) struct Write {
    pub span: Span,
    pub data: Data,
    /// It comes from elsewhere, so the span starts as its complement.
    pub arrives: bool,
}

/// A block that runs a case's own kernel.
pub(crate) struct OwnKernelCall {
    pub block: usize,
    pub kernel: &'static Kernel,
}

/// One rank's part in a launch. Each block runs its steps in order, and its threads meet between
/// one step and the next.
pub struct Script {
    pub(crate) dev_comm: DevComm,
    pub(crate) blocks: Vec<Vec<Entry>>,
    pub(crate) writes: Vec<Write>,
    /// Some write has nothing to announce it, so the host may have to wait for it.
    pub(crate) unannounced: bool,
    seed: u64,
    rank: usize,
    prev: usize,
    pub(crate) threads: u32,
    pub(crate) block: usize,
    pub(crate) kernel_calls: Vec<OwnKernelCall>,
    context: u32,
}

impl Script {
    pub(crate) fn new(dev_comm: DevComm, seed: u64, rank: usize, prev: usize) -> Self {
        Self {
            dev_comm,
            blocks: Vec::new(),
            writes: Vec::new(),
            unannounced: false,
            seed,
            rank,
            prev,
            threads: WIDEST_WARP,
            block: 0,
            kernel_calls: Vec::new(),
            context: 0,
        }
    }

    /// Sets the size of every block.
    pub fn threads(&mut self, threads: u32) -> &mut Self {
        assert!((1..=MAX_THREADS).contains(&threads) && threads.is_multiple_of(WIDEST_WARP));
        self.threads = threads;
        self
    }

    /// Later steps belong to block `index`.
    pub fn block(&mut self, index: usize) -> &mut Self {
        assert!(index < MAX_BLOCKS as usize, "a launch has at most {MAX_BLOCKS} blocks");
        self.block = index;
        self
    }

    /// Later steps use this context. The count asked for is a hint, so the index wraps around.
    pub fn context(&mut self, index: usize) -> &mut Self {
        self.context = (index % self.dev_comm.contexts.max(1)) as u32;
        self
    }

    pub(crate) fn push(&mut self, code: Code, step: Step) -> &mut Entry {
        self.blocks.resize_with(self.blocks.len().max(self.block + 1), Vec::new);
        let step = Step { code, context: self.context, lanes: 1, repeats: 1, ..step };
        let entries = &mut self.blocks[self.block];
        entries.push(Entry::new(step));
        let last = entries.len() - 1;
        &mut entries[last]
    }

    fn transfer(&mut self, code: Code, peer: usize, dst: Span, src: Span) -> &mut Entry {
        assert_eq!(dst.bytes, src.bytes, "{} and {} differ in length", dst.name, src.name);
        let (peer, bytes) = (peer_number(peer), dst.bytes);
        self.push(code, Step { peer, dst: dst.place(), src: src.place(), bytes, ..Step::default() })
    }

    pub fn put(&mut self, peer: usize, dst: Span, src: Span) -> &mut Entry {
        self.transfer(Code::Put, peer, dst, src)
    }

    pub fn get(&mut self, peer: usize, local: Span, remote: Span) -> &mut Entry {
        self.transfer(Code::Get, peer, local, remote)
    }

    /// Copies to a rank of this node with ordinary stores.
    pub fn store(&mut self, peer: usize, dst: Span, src: Span) -> &mut Entry {
        self.transfer(Code::Store, peer, dst, src)
    }

    /// `putValue` of the value of type `of` whose bits are `bits`.
    pub fn put_value(&mut self, peer: usize, dst: Span, of: ValueType, bits: u64) -> &mut Entry {
        let content = Data::value(bits, dst.bytes).content(self.seed);
        let step =
            Step { peer: peer_number(peer), dst: dst.place(), bytes: dst.bytes, ..Step::default() };
        self.push(Code::PutValue, Step { valueType: of, content, ..step })
    }

    /// A signal with no payload: Inc, unless [`Entry::add`] follows.
    pub fn signal(&mut self, peer: usize, cell: Cell) -> &mut Entry {
        self.push(Code::Signal, Step { peer: peer_number(peer), cell, ..Step::default() })
    }

    pub fn flush(&mut self) -> &mut Entry {
        self.push(Code::Flush, Step { peer: -1, ..Step::default() })
    }

    pub fn flush_async(&mut self, peer: usize, request: u32) -> &mut Entry {
        self.push(
            Code::FlushAsync,
            Step { peer: peer_number(peer), index: request, ..Step::default() },
        )
    }

    pub fn wait_request(&mut self, request: u32) -> &mut Entry {
        self.push(Code::WaitRequest, Step { peer: -1, index: request, ..Step::default() })
    }

    fn on_cell(&mut self, code: Code, cell: Cell, value: u64) -> &mut Entry {
        let peer = if cell.kind == CellKind::Counter { -1 } else { self.prev as i32 };
        self.push(code, Step { cell, value, peer, ..Step::default() })
    }

    /// Waits for `cell` to reach `least`. Unless a later step or [`Entry::leaving`] says otherwise,
    /// it must hold exactly that after the launch.
    pub fn wait(&mut self, cell: Cell, least: u64) -> &mut Entry {
        self.on_cell(Code::Wait, cell, least).expecting(Expect::Reached(least)).leaving(least)
    }

    /// As [`Script::wait`], but made of reads that give up, so that a cell which never moves is a
    /// mismatch and not a hang.
    pub fn poll(&mut self, cell: Cell, least: u64) -> &mut Entry {
        self.on_cell(Code::Poll, cell, least).lasting(PATIENCE).leaving(least)
    }

    pub fn read(&mut self, cell: Cell, expected: u64) -> &mut Entry {
        self.on_cell(Code::Read, cell, 0).gives(expected)
    }

    pub fn reset(&mut self, cell: Cell) -> &mut Entry {
        self.on_cell(Code::Reset, cell, 0).leaving(0)
    }

    pub fn raise_shadow(&mut self, cell: Cell, delta: u64) -> &mut Entry {
        self.on_cell(Code::RaiseShadow, cell, delta)
    }

    pub fn write_shadow(&mut self, cell: Cell, value: u64) -> &mut Entry {
        self.on_cell(Code::WriteShadow, cell, value)
    }

    pub fn read_shadow(&mut self, cell: Cell, expected: u64) -> &mut Entry {
        self.on_cell(Code::ReadShadow, cell, 0).gives(expected)
    }

    /// Waits for the signal to meet its shadow, which should be `shadow`.
    pub fn meet_shadow(&mut self, cell: Cell, shadow: u64) -> &mut Entry {
        self.on_cell(Code::MeetShadow, cell, shadow)
            .expecting(Expect::Reached(shadow))
            .leaving(shadow)
    }

    /// Waits for the signal to pass its shadow by `least`, which should give `before` and `delta`.
    pub fn follow_shadow(&mut self, cell: Cell, least: u64, before: u64, delta: u64) -> &mut Entry {
        let entry = self.on_cell(Code::FollowShadow, cell, least);
        entry.expecting(Expect::Followed { before, delta }).leaving(before.wrapping_add(delta))
    }

    /// Barrier 0 of its kind, entered by the whole block, with no fence.
    pub fn barrier(&mut self, kind: BarrierKind) -> &mut Entry {
        let step = Step { barrier: kind, coop: Coop::Block, peer: -1, ..Step::default() };
        self.push(Code::Barrier, step)
    }

    pub fn delay(&mut self, duration: Duration) {
        self.push(Code::Delay, Step::default()).lasting(duration);
    }

    pub fn query(&mut self, query: Query) -> &mut Entry {
        self.push(Code::Query, Step { query, ..Step::default() })
    }

    fn on_bytes(&mut self, code: Code, span: Span, data: &Data) -> &mut Entry {
        let content = data.content(self.seed);
        self.push(code, Step { dst: span.place(), bytes: span.bytes, content, ..Step::default() })
    }

    /// Overwrites `span` with this rank's pattern for `round`.
    pub fn fill(&mut self, span: Span, round: u64) {
        let data = span.of(self.rank).round(round);
        self.on_bytes(Code::Fill, span, &data).writes = Some(data.clone());
        self.writes.push(Write { span, data, arrives: false });
    }

    /// `data` has arrived in `span` by now. The kernel checks here, and the host afterwards.
    pub fn expect(&mut self, span: Span, data: Data) -> &mut Entry {
        self.writes.push(Write { span, data: data.clone(), arrives: true });
        self.verify(span, data)
    }

    /// Checks in the kernel that `span` holds `data`, which nothing in this launch has to bring.
    pub fn verify(&mut self, span: Span, data: Data) -> &mut Entry {
        self.on_bytes(Code::Verify, span, &data).expecting(Expect::Bytes(span, data))
    }

    /// `data` will arrive in `span` with nothing to announce it. Only the host checks.
    pub fn expect_eventually(&mut self, span: Span, data: Data) {
        self.unannounced = true;
        self.expect_afterwards(span, data);
    }

    /// `data` has arrived in `span` by the end of the launch. Only the host checks.
    pub fn expect_afterwards(&mut self, span: Span, data: Data) {
        self.writes.push(Write { span, data, arrives: true });
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.blocks.iter().flatten()
    }

    pub(crate) fn program(&self) -> Program {
        let ends = self.blocks.iter().scan(0, |end, block| {
            *end += block.len() as u32;
            Some(*end)
        });
        let steps = self.entries().map(|entry| entry.step).collect();
        Program { steps, block_ends: ends.collect(), threads: self.threads }
    }
}
