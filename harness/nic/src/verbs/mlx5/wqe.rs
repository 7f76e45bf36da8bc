//! Decoding a send queue's entries.
//!
//! An entry is a control segment and then others, of 16 bytes each, in whole blocks of 64 bytes.

use std::mem::offset_of;
use std::net::Ipv6Addr;
use std::sync::Arc;

use crate::core::{Atomic, Change, CompletionQueue, Data, Location, Span, Verb, WorkRequest};
use anyhow::{Context, Result, bail, ensure};

use crate::verbs::hca::{MAX_MESSAGE_BYTES, NUMBER_MASK};
use crate::verbs::port::{Link, Route, RoutingHeader};
use crate::verbs::sys::*;

pub const BLOCK_BYTES: usize = MLX5_SEND_WQE_BB as usize;
const SEGMENT_BYTES: usize = 16;
/// Opcodes that rdma-core's headers lack.
pub const OPCODE_WAIT: u32 = 0x0f;
pub const OPCODE_DUMP: u32 = 0x23;
/// Each kind of fence sets some of these bits.
const FENCES: u8 = 7 << 5;
const INLINE: u32 = MLX5_INLINE_SEG;
/// The modifiers of a masked atomic's opcode, for cells of 4 bytes and of 8.
const NARROW: u8 = 8;
const WIDE: u8 = 9;
/// In an address vector's `grh_gid_fl`.
pub(crate) const HAS_ROUTING_HEADER: u32 = 1 << 30;
pub(crate) const SOURCE_INDEX_SHIFT: u32 = 20;

/// The first 8 bytes of an entry.
pub(crate) struct Heading {
    modifier: u8,
    pub index: u16,
    opcode: u8,
    pub pair: u32,
    segments: usize,
}

impl Heading {
    pub fn of([modifier, index @ .., opcode, high, middle, low, segments]: [u8; 8]) -> Self {
        let (index, pair) = (u16::from_be_bytes(index), u32::from_be_bytes([0, high, middle, low]));
        Self { modifier, index, opcode, pair, segments: usize::from(segments & 0x3f) }
    }

    pub fn blocks(&self) -> usize {
        (self.segments * SEGMENT_BYTES).div_ceil(BLOCK_BYTES)
    }
}

/// How an initiator's entry names its target.
#[derive(Clone, Copy, Debug)]
pub struct AddressVector {
    pub route: Route,
    pub target: u32,
    pub key: u64,
}

/// What an entry must say of itself, and how to find the queues that it may wait for.
pub struct Expected<'a> {
    pub pair: u32,
    /// How many blocks came before it.
    pub index: u16,
    /// The port's link, if the queue pair is an initiator.
    pub initiator_on: Option<Link>,
    pub completion_queue: &'a dyn Fn(u32) -> Option<Arc<CompletionQueue>>,
}

pub struct Decoded {
    /// Its id and its destination are not set.
    pub work: WorkRequest,
    pub vector: Option<AddressVector>,
    pub opcode: u8,
    pub blocks: usize,
}

/// The segments that have not been read.
struct Segments<'a>(&'a [u8]);

impl Segments<'_> {
    /// `T` must be one of rdma-core's segments, or an array of numbers.
    fn next<T: Copy>(&mut self, name: &str) -> Result<T> {
        const { assert!(size_of::<T>() == SEGMENT_BYTES) };
        let bytes = self
            .0
            .split_off(..SEGMENT_BYTES)
            .with_context(|| format!("it ends before its {name} segment"))?;
        // SAFETY: the sizes are equal, and those types allow any bits.
        Ok(unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
    }

    fn remote(&mut self) -> Result<Location> {
        let segment: mlx5_wqe_raddr_seg = self.next("remote address")?;
        Ok(Location { key: u32::from_be(segment.rkey), address: u64::from_be(segment.raddr) })
    }

    /// The length of the inline data that comes next, if it does.
    fn inline_bytes(&self) -> Option<usize> {
        let count = u32::from_be_bytes(*self.0.first_chunk()?);
        (count & INLINE != 0).then_some((count & !INLINE) as usize)
    }

    fn spans(&mut self) -> Result<Vec<Span>> {
        let mut spans = Vec::new();
        while !self.0.is_empty() {
            ensure!(self.inline_bytes().is_none(), "it has inline data where a pointer belongs");
            let segment: mlx5_wqe_data_seg = self.next("data")?;
            let at =
                Location { key: u32::from_be(segment.lkey), address: u64::from_be(segment.addr) };
            // Hardware takes a count of 0 for the largest.
            let bytes = Some(u32::from_be(segment.byte_count)).filter(|&it| it > 0);
            spans.push(Span { at, bytes: bytes.map_or(MAX_MESSAGE_BYTES, u64::from) });
        }
        let total: u64 = spans.iter().map(|span| span.bytes).sum();
        ensure!(total <= MAX_MESSAGE_BYTES, "its {total} bytes are more than a message holds");
        Ok(spans)
    }

    fn data(&mut self) -> Result<Data> {
        let Some(bytes) = self.inline_bytes() else { return self.spans().map(Data::Gather) };
        let (start, room) = (size_of::<mlx5_wqe_inl_data_seg>(), self.0.len());
        ensure!(
            (start + bytes).next_multiple_of(SEGMENT_BYTES) == room,
            "its {bytes} inline bytes do not match the {room} bytes of segments that it declares"
        );
        Ok(Data::Inline(self.0[start..][..bytes].into()))
    }

    /// Its first segment is all that InfiniBand needs within a subnet. Two more may follow.
    fn address_vector(&mut self, link: Link) -> Result<AddressVector> {
        let mut bytes = [[0u8; SEGMENT_BYTES]; 3];
        bytes[0] = self.next("address")?;
        let is_extended = bytes[0][offset_of!(mlx5_wqe_av, dqp_dct)] & 0x80 != 0;
        if is_extended {
            (bytes[1], bytes[2]) = (self.next("address")?, self.next("address")?);
        }
        // SAFETY: the sizes are equal, and both the struct and its union allow any bits.
        let (vector, key) = unsafe {
            let vector: mlx5_wqe_av = std::mem::transmute(bytes);
            (vector, u64::from_be(vector.key.dc_key))
        };
        let (flags, is_roce) = (u32::from_be(vector.grh_gid_fl), link == Link::Roce);
        let source_index = (flags >> SOURCE_INDEX_SHIFT) as u8;
        let header = RoutingHeader { source_index, destination: Ipv6Addr::from(vector.rgid) };
        let has_header = is_extended && (is_roce || flags & HAS_ROUTING_HEADER != 0);
        let route = Route {
            lid: u16::from_be(vector.rlid),
            header: has_header.then_some(header),
            mac: is_roce.then_some(vector.rmac),
        };
        Ok(AddressVector { route, target: u32::from_be(vector.dqp_dct) & NUMBER_MASK, key })
    }

    /// The four big-endian numbers of an atomic's operands, of which `count` are there.
    fn operands(&mut self, count: usize, wide: bool) -> Result<[u64; 4]> {
        if !wide {
            return Ok(self.next::<[u32; 4]>("atomic")?.map(|it| u32::from_be(it).into()));
        }
        let [first, second] = self.next::<[u64; 2]>("atomic")?;
        let [third, fourth] = if count > 2 { self.next("atomic")? } else { [0; 2] };
        Ok([first, second, third, fourth].map(u64::from_be))
    }

    fn atomic(&mut self, opcode: u32, modifier: u8) -> Result<Verb> {
        let is_masked =
            matches!(opcode, MLX5_OPCODE_ATOMIC_MASKED_FA | MLX5_OPCODE_ATOMIC_MASKED_CS);
        ensure!(
            !is_masked || matches!(modifier, NARROW | WIDE),
            "it is a masked atomic with modifier {modifier}, which is for neither 4 bytes nor 8"
        );
        let (cell, wide) = (self.remote()?, !is_masked || modifier == WIDE);
        let count = if opcode == MLX5_OPCODE_ATOMIC_MASKED_CS { 4 } else { 2 };
        let [operand, second, swap_mask, compare_mask] = self.operands(count, wide)?;
        let (change, expected) = match opcode {
            MLX5_OPCODE_ATOMIC_FA => (Change::Add, second),
            MLX5_OPCODE_ATOMIC_CS => (Change::SetIfEqual, second),
            MLX5_OPCODE_ATOMIC_MASKED_FA => (Change::MaskedAdd { boundaries: second }, 0),
            _ => (Change::MaskedSwap { swap_mask, compare_mask }, second),
        };
        let atomic = Atomic { change, wide, operand, expected };
        match self.spans()?[..] {
            [Span { at, bytes }] if bytes == atomic.bytes() as u64 => {
                Ok(Verb::Atomic { cell, atomic, into: Some(at) })
            }
            _ => bail!("an atomic needs one place of {} bytes for its result", atomic.bytes()),
        }
    }

    /// It names the completion to wait for by the low bits of its index.
    fn wait(&mut self, expected: &Expected) -> Result<Verb> {
        let [_, _, index, number] = self.next::<[u32; 4]>("wait")?.map(u32::from_be);
        let queue = (expected.completion_queue)(number);
        let queue = queue.with_context(|| {
            format!("it waits for completion queue {number:#x}, which does not exist")
        })?;
        let produced = queue.produced();
        let ahead = (index.wrapping_add(1).wrapping_sub(produced as u32) << 8) as i32 >> 8;
        Ok(Verb::Wait { count: produced.saturating_add_signed(ahead.into()), queue })
    }
}

/// Decodes the entry at the start of `blocks`, which are all that the doorbell has announced.
pub fn decode(blocks: &[u8], expected: &Expected) -> Result<Decoded> {
    let control: [u8; SEGMENT_BYTES] = Segments(blocks).next("control")?;
    let [heading, _] = zerocopy::transmute!(control);
    let heading = Heading::of(heading);
    let Heading { modifier, index, pair, segments: count, .. } = heading;
    let (opcode, flags) = (u32::from(heading.opcode), control[CONTROL_FM_CE_SE as usize]);
    ensure!(count > 0, "it is empty, so the doorbell was rung before it was written");
    ensure!(
        index == expected.index,
        "it is stale: it has index {index}, so the doorbell was rung before it was written"
    );
    ensure!(pair == expected.pair, "it names queue pair {pair:#x}");
    let rest = blocks.get(SEGMENT_BYTES..count * SEGMENT_BYTES);
    let mut rest =
        Segments(rest.with_context(|| format!("its {count} segments go past the doorbell"))?);
    let immediate = matches!(opcode, MLX5_OPCODE_RDMA_WRITE_IMM | MLX5_OPCODE_SEND_IMM)
        .then_some(u32::from_ne_bytes(control.as_chunks().0[CONTROL_IMM as usize / 4]));
    let is_local = matches!(opcode, MLX5_OPCODE_NOP | OPCODE_WAIT | OPCODE_DUMP);
    let link = expected.initiator_on.filter(|_| !is_local);
    let vector = link.map(|link| rest.address_vector(link)).transpose()?;
    ensure!(
        vector.is_none() || immediate.is_none() && opcode != MLX5_OPCODE_SEND,
        "it needs a receive at a DC target, which the soft NIC does not implement"
    );
    let verb = match opcode {
        MLX5_OPCODE_NOP => Verb::Nothing(Vec::new()),
        MLX5_OPCODE_RDMA_WRITE | MLX5_OPCODE_RDMA_WRITE_IMM => {
            Verb::Write { to: rest.remote()?, data: rest.data()?, immediate }
        }
        MLX5_OPCODE_SEND | MLX5_OPCODE_SEND_IMM => Verb::Send { data: rest.data()?, immediate },
        MLX5_OPCODE_RDMA_READ => Verb::Read { from: rest.remote()?, into: rest.spans()? },
        MLX5_OPCODE_ATOMIC_FA
        | MLX5_OPCODE_ATOMIC_CS
        | MLX5_OPCODE_ATOMIC_MASKED_FA
        | MLX5_OPCODE_ATOMIC_MASKED_CS => rest.atomic(opcode, modifier)?,
        OPCODE_WAIT => rest.wait(expected)?,
        OPCODE_DUMP => Verb::Nothing(rest.spans()?),
        other => bail!("it has opcode {other:#x}, which the soft NIC does not implement"),
    };
    let work = WorkRequest {
        signalled: flags & MLX5_WQE_CTRL_CQ_UPDATE as u8 != 0,
        solicited: flags & MLX5_WQE_CTRL_SOLICITED as u8 != 0,
        fenced: flags & FENCES != 0,
        ..WorkRequest::new(0, verb)
    };
    Ok(Decoded { work, vector, opcode: heading.opcode, blocks: heading.blocks() })
}
