//! The arguments that only kernels of NVSHMEM's API take.

use anyhow::{Result, ensure};
use gin_kernels::abi::{Cell, CellKind, Code, Piece, Step};

use crate::kernel::Argument;
use crate::script::Write;
use crate::target::{TeamHandle, peer_number};
use crate::{Data, Script, Span, Test};

/// Words that other PEs update, and the value that each has after the launch.
#[derive(Clone, Copy)]
pub struct Flags {
    pub words: Span,
    /// What each holds before it.
    pub start: u64,
    pub value: u64,
    /// The PE that updates them, if only one does.
    pub sender: Option<usize>,
}

/// A list of transfers, from [`Test::pieces`].
#[derive(Clone, Copy)]
pub struct Pieces {
    table: Span,
    /// One of its PEs, and if it can be not this one.
    peer: i32,
}

/// A team, from [`Test::split_team`].
#[derive(Clone, Copy)]
pub struct ShmemTeam(pub(super) TeamHandle);

impl ShmemTeam {
    pub const WORLD: Self = Self(0);
}

impl Test<'_> {
    /// `count` words that start as `start`, and that the rank before this one leaves at `value`.
    pub fn flags(&mut self, count: u64, start: u64, value: u64) -> Result<Flags> {
        let words = self.symmetric_with("flags", start.to_le_bytes().repeat(count as usize))?;
        Ok(Flags { words, start, value, sender: Some(self.prev()) })
    }

    /// Puts `pieces` where a kernel can read them. Each must lie within the first `bytes` bytes of
    /// the spans that the kernel moves them between. Every rank must have as many.
    pub fn pieces(&mut self, pieces: &[Piece], bytes: u64) -> Result<Pieces> {
        let (rank, ranks) = (self.rank() as i32, self.ranks() as i32);
        let mut table = Vec::new();
        for piece in pieces {
            let fits = piece.offset.saturating_add(piece.bytes) <= bytes;
            ensure!(
                fits && (0..ranks).contains(&piece.pe),
                "the case is at fault: {piece:?} is not within {bytes} bytes and {ranks} PEs"
            );
            table.extend([piece.offset, piece.bytes].map(u64::to_le_bytes).concat());
            table.extend([piece.pe, piece.queuePair].map(i32::to_le_bytes).concat());
        }
        let peer = pieces.iter().map(|piece| piece.pe).find(|&pe| pe != rank).unwrap_or(rank);
        Ok(Pieces { table: self.symmetric_with("pieces", table)?, peer })
    }
}

impl Flags {
    /// What the words hold in the end.
    pub fn data(&self) -> Data {
        Data::Bytes(self.value.to_le_bytes().repeat(self.words.bytes as usize / 8))
    }
}

impl Argument for Flags {
    fn declare(self, script: &mut Script) {
        let Self { words, value, sender, .. } = self;
        let cell = Cell { kind: CellKind::Word, window: words.handle, index: words.offset };
        let (dst, bytes, peer) = (words.place(), words.bytes, sender.map_or(-1, peer_number));
        script.push(Code::Wait, Step { cell, value, peer, dst, bytes, ..Step::default() });
        script.writes.push(Write { span: words, data: self.data(), arrives: false });
    }
}

impl Argument for Pieces {
    fn declare(self, script: &mut Script) {
        let Self { table, peer } = self;
        let step = Step { peer, dst: table.place(), bytes: table.bytes, ..Step::default() };
        script.push(Code::Peer, step);
    }
}

impl Argument for ShmemTeam {
    fn declare(self, script: &mut Script) {
        script.push(Code::Team, Step { value: self.0 as u64, peer: -1, ..Step::default() });
    }
}
