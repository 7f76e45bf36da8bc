//! Decoding a send queue's entries.
//!
//! An entry is a control segment and then others, of 16 bytes each, in whole blocks of 64 bytes.

use std::sync::Arc;

use crate::core::{Atomic, Change, CompletionQueue, Data, Location, Span, Verb, WorkRequest};
use anyhow::{Context, Result, bail, ensure};

use crate::verbs::hca::MAX_MESSAGE_BYTES;
use crate::verbs::sys::*;

pub const BLOCK_BYTES: usize = MLX5_SEND_WQE_BB as usize;
const SEGMENT_BYTES: usize = 16;
/// Opcodes that rdma-core's headers lack.
pub const OPCODE_WAIT: u32 = 0x0f;
pub const OPCODE_DUMP: u32 = 0x23;
/// Each kind of fence sets some of these bits.
const FENCES: u8 = 7 << 5;
const INLINE: u32 = MLX5_INLINE_SEG;

/// What an entry must say of itself, and how to find the queues that it may wait for.
pub struct Expected<'a> {
    pub pair: u32,
    /// How many blocks came before it.
    pub index: u16,
    pub completion_queue: &'a dyn Fn(u32) -> Option<Arc<CompletionQueue>>,
}

pub struct Decoded {
    /// Its id is not set.
    pub work: WorkRequest,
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

    fn atomic(&mut self, change: Change) -> Result<Verb> {
        let (cell, operands) = (self.remote()?, self.next::<mlx5_wqe_atomic_seg>("atomic")?);
        let [Span { at, bytes: 8 }] = self.spans()?[..] else {
            bail!("an atomic needs one place of 8 bytes for its result")
        };
        let (operand, expected) = (u64::from_be(operands.swap_add), u64::from_be(operands.compare));
        Ok(Verb::Atomic {
            cell,
            atomic: Atomic { change, wide: true, operand, expected },
            into: Some(at),
        })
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
    let word = |at: u32| control.as_chunks().0[at as usize / 4];
    let flags = control[CONTROL_FM_CE_SE as usize];
    let (first, second) = (
        u32::from_be_bytes(word(CONTROL_OPMOD_IDX_OPCODE)),
        u32::from_be_bytes(word(CONTROL_QPN_DS)),
    );
    let (opcode, index, pair, count) =
        (first & 0xff, (first >> 8) as u16, second >> 8, second as usize & 0x3f);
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
        .then_some(u32::from_ne_bytes(word(CONTROL_IMM)));
    let verb = match opcode {
        MLX5_OPCODE_NOP => Verb::Nothing(Vec::new()),
        MLX5_OPCODE_RDMA_WRITE | MLX5_OPCODE_RDMA_WRITE_IMM => {
            Verb::Write { to: rest.remote()?, data: rest.data()?, immediate }
        }
        MLX5_OPCODE_SEND | MLX5_OPCODE_SEND_IMM => Verb::Send { data: rest.data()?, immediate },
        MLX5_OPCODE_RDMA_READ => Verb::Read { from: rest.remote()?, into: rest.spans()? },
        MLX5_OPCODE_ATOMIC_FA => rest.atomic(Change::Add)?,
        MLX5_OPCODE_ATOMIC_CS => rest.atomic(Change::SetIfEqual)?,
        OPCODE_WAIT => rest.wait(expected)?,
        OPCODE_DUMP => Verb::Nothing(rest.spans()?),
        other => bail!("it has opcode {other:#x}, which the soft NIC does not implement"),
    };
    let signalled = flags & MLX5_WQE_CTRL_CQ_UPDATE as u8 != 0;
    let work = WorkRequest { signalled, fenced: flags & FENCES != 0, ..WorkRequest::new(0, verb) };
    Ok(Decoded {
        work,
        opcode: opcode as u8,
        blocks: (count * SEGMENT_BYTES).div_ceil(BLOCK_BYTES),
    })
}
