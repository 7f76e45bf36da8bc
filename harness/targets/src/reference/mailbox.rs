//! The proxy's side of the host memory that it shares with kernels. `kernels/reference/layout.h`
//! has the formats.

use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use gin_device::{Buffer, Device};
use gin_kernels::abi::{
    self, AtomicOp, OPERANDS, Operand, REPLY_SLOTS, RING_WORDS, Reply, Request, WIDEST_WARP,
    ncclDevComm,
};

/// Scalar gets land here, at the place of their first ticket's slot.
const LANDING: usize = size_of::<abi::Mailbox>();
const RETIRED: usize = LANDING + 8 * (REPLY_SLOTS as usize + WIDEST_WARP as usize);
pub(crate) const EXIT: u64 = offset_of!(abi::Mailbox, exit) as u64;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Descriptor {
    pub request: Request,
    pub context: u32,
    pub peer: usize,
    pub width: u64,
    pub atomic: AtomicOp,
    pub strong: bool,
    operands: [u64; OPERANDS as usize],
    /// The ring's position after it.
    pub end: u64,
}

impl Descriptor {
    /// How much data it moves.
    pub fn bytes(&self) -> u64 {
        match self.request {
            Request::Put | Request::Get => self[Operand::Size],
            Request::PutInline | Request::Atomic => self.width,
            Request::GetScalars => self[Operand::Size] * self.width,
            _ => 0,
        }
    }
}

impl std::ops::Index<Operand> for Descriptor {
    type Output = u64;

    fn index(&self, which: Operand) -> &u64 {
        &self.operands[which as usize]
    }
}

impl std::ops::IndexMut<Operand> for Descriptor {
    fn index_mut(&mut self, which: Operand) -> &mut u64 {
        &mut self.operands[which as usize]
    }
}

#[derive(Clone)]
pub(crate) struct Mailbox {
    pub buffer: Arc<dyn Buffer>,
    words: (u64, usize),
    counters: usize,
}

impl Mailbox {
    /// One of the size that `comm` describes, with `comm` pointed at it.
    pub fn new(device: &dyn Device, comm: &mut ncclDevComm) -> Result<Self> {
        let contexts = comm.ginContextCount as usize;
        let counters = (RETIRED + 8 * contexts * comm.nRanks as usize).next_multiple_of(128);
        let bytes = counters + 8 * contexts * comm.ginCounterCount as usize;
        let buffer = device.allocate_mailbox(bytes as u64)?;
        let address = buffer.address();
        comm.mailbox = address as _;
        comm.retired = (address + RETIRED as u64) as _;
        comm.counters = (address + counters as u64) as _;
        Ok(Self { buffer, words: (address, bytes / 8), counters })
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        let (address, count) = self.words;
        // SAFETY: the buffer is aligned host memory of that many words, and lives as long as this.
        let words: &[AtomicU64] = unsafe { std::slice::from_raw_parts(address as _, count) };
        &words[offset / 8]
    }

    /// The payload of the ring's word at `position`, if it has been written on that lap.
    fn payload(&self, position: u64) -> Option<u64> {
        let start = self.words.0 + offset_of!(abi::Mailbox, ring) as u64;
        // SAFETY: the buffer starts with a whole mailbox, and lives as long as this.
        let ring = unsafe { &*(start as *const [AtomicU64; RING_WORDS as usize]) };
        let word = ring[(position % RING_WORDS) as usize].load(Ordering::Acquire);
        (word & 1 != (position / RING_WORDS) & 1).then_some(word >> 1)
    }

    /// The request at `position`, once all of it is there.
    pub fn read(&self, position: u64) -> Result<Option<Descriptor>> {
        use {AtomicOp as A, Request as R};
        const REQUESTS: [Request; 9] = [
            R::Put,
            R::PutInline,
            R::Signal,
            R::Get,
            R::GetScalars,
            R::Atomic,
            R::Fence,
            R::Quiet,
            R::Exit,
        ];
        const ATOMICS: [AtomicOp; 7] =
            [A::Add, A::Increment, A::Set, A::CompareSwap, A::And, A::Or, A::Xor];
        let Some(header) = self.payload(position) else { return Ok(None) };
        let field = |from: u32, to: u32| (header >> from & ((1 << (to - from)) - 1)) as usize;
        let (mut operands, mut end) = ([0; OPERANDS as usize], position + 1);
        for (i, operand) in (0..).zip(&mut operands) {
            if header >> (abi::HEADER_PRESENT + i) & 1 == 1 {
                let Some(low) = self.payload(end) else { return Ok(None) };
                *operand = low | header >> (abi::HEADER_TOPS + i) << 63;
                end += 1;
            }
        }
        let malformed = "a malformed request in the ring";
        Ok(Some(Descriptor {
            request: *REQUESTS.get(field(0, abi::HEADER_PRESENT)).context(malformed)?,
            context: field(abi::HEADER_CONTEXT, abi::HEADER_PEER) as u32,
            peer: field(abi::HEADER_PEER, abi::HEADER_WIDTH),
            width: field(abi::HEADER_WIDTH, abi::HEADER_ATOMIC) as u64,
            atomic: *ATOMICS
                .get(field(abi::HEADER_ATOMIC, abi::HEADER_STRONG))
                .context(malformed)?,
            strong: field(abi::HEADER_STRONG, abi::HEADER_STRONG + 1) == 1,
            operands,
            end,
        }))
    }

    /// Lets producers write over the ring up to `position`.
    pub fn consume(&self, position: u64) {
        self.word(offset_of!(abi::Mailbox, consumed)).store(position, Ordering::Release);
    }

    pub fn retire(&self, lane: usize, position: u64) {
        self.word(RETIRED + 8 * lane).store(position, Ordering::Release);
    }

    pub fn raise_counter(&self, index: usize) {
        self.word(self.counters + 8 * index).fetch_add(1, Ordering::AcqRel);
    }

    pub fn reply(&self, ticket: u64, value: u64, sharers: u64) {
        let slot = offset_of!(abi::Mailbox, replies)
            + size_of::<Reply>() * (ticket % REPLY_SLOTS) as usize;
        self.word(slot + offset_of!(Reply, value)).store(value, Ordering::Relaxed);
        self.word(slot + offset_of!(Reply, sharers)).store(sharers, Ordering::Relaxed);
        self.word(slot + offset_of!(Reply, ticket)).store(ticket + 1, Ordering::Release);
    }

    /// The offset at which the scalars for the tickets from `first` on are to land.
    pub fn landing(first: u64) -> u64 {
        LANDING as u64 + 8 * (first % REPLY_SLOTS)
    }

    pub fn scalar(&self, first: u64, index: u64, width: u64) -> u64 {
        let at = (Self::landing(first) + index * width) as usize;
        self.word(at).load(Ordering::Acquire) >> (at % 8 * 8) & u64::MAX >> (64 - 8 * width)
    }

    /// The rank that asked for a global exit, and its status.
    pub fn exit(&self) -> Option<(u64, u32)> {
        let word = self.word(EXIT as usize).load(Ordering::Acquire);
        Some(((word >> 32).checked_sub(1)?, word as u32))
    }

    /// Ends every wait of this rank's kernels, as a global exit does.
    pub fn abort(&self, rank: usize) {
        self.word(EXIT as usize).store(Self::exit_word(rank, 0), Ordering::Release);
    }

    pub fn exit_word(rank: usize, status: u64) -> u64 {
        (rank as u64 + 1) << 32 | status
    }
}
