//! Writes work queue entries byte by byte, sharing nothing with the decoder.

use gin_nic::verbs::sys::*;

use crate::rig::memory::Buffer;

pub const WAIT: u32 = 0x0f;
pub const DUMP: u32 = 0x23;
pub const SIGNALLED: u8 = MLX5_WQE_CTRL_CQ_UPDATE as u8;
pub const FENCE: u8 = MLX5_WQE_CTRL_FENCE as u8;

#[derive(Clone, Debug)]
pub struct Entry {
    pub opcode: u32,
    modifier: u8,
    pub flags: u8,
    pub immediate: u32,
    /// Those after the control segment.
    segments: Vec<u8>,
}

impl Entry {
    pub fn new(opcode: u32) -> Self {
        Self { opcode, modifier: 0, flags: SIGNALLED, immediate: 0, segments: Vec::new() }
    }

    pub fn nop() -> Self {
        Self::new(MLX5_OPCODE_NOP)
    }

    pub fn write(from: Buffer, to: Buffer) -> Self {
        Self::new(MLX5_OPCODE_RDMA_WRITE).remote(to).local(from)
    }

    pub fn fetch_add(cell: Buffer, addend: u64, old: Buffer) -> Self {
        Self::new(MLX5_OPCODE_ATOMIC_FA).remote(cell).operands(addend, 0).local(old)
    }

    /// For the completion with `index`, from 0, of completion queue `number`.
    pub fn wait(number: u32, index: u32) -> Self {
        Self::new(WAIT).segment(&[&[0; 8], &index.to_be_bytes(), &number.to_be_bytes()])
    }

    pub fn flags(self, flags: u8) -> Self {
        Self { flags, ..self }
    }

    pub fn modifier(self, modifier: u8) -> Self {
        Self { modifier, ..self }
    }

    pub fn immediate(self, immediate: u32) -> Self {
        Self { immediate, ..self }
    }

    pub fn segment(mut self, parts: &[&[u8]]) -> Self {
        self.segments.extend(parts.concat());
        self.segments.resize(self.segments.len().next_multiple_of(16), 0);
        self
    }

    pub fn remote_address(self, key: u32, address: u64) -> Self {
        self.segment(&[&address.to_be_bytes(), &key.to_be_bytes()])
    }

    pub fn pointer(self, key: u32, address: u64, bytes: u32) -> Self {
        self.segment(&[&bytes.to_be_bytes(), &key.to_be_bytes(), &address.to_be_bytes()])
    }

    pub fn remote(self, buffer: Buffer) -> Self {
        self.remote_address(buffer.rkey, buffer.address)
    }

    pub fn local(self, buffer: Buffer) -> Self {
        self.pointer(buffer.lkey, buffer.address, buffer.size() as u32)
    }

    pub fn inline(self, data: &[u8]) -> Self {
        self.segment(&[&(data.len() as u32 | MLX5_INLINE_SEG).to_be_bytes(), data])
    }

    pub fn operands(self, swap_or_add: u64, compare: u64) -> Self {
        self.segment(&[&swap_or_add.to_be_bytes(), &compare.to_be_bytes()])
    }

    /// Whole blocks, for place `index` in the send queue of queue pair `pair`.
    pub fn encode(&self, pair: u32, index: u16) -> Vec<u8> {
        let count = 1 + self.segments.len() as u32 / 16;
        let (first, second) = (
            u32::from(self.modifier) << 24 | u32::from(index) << 8 | self.opcode,
            pair << 8 | count,
        );
        let control = [first, second, self.flags.into(), self.immediate].map(u32::to_be_bytes);
        let mut blocks = [control.as_flattened(), &self.segments].concat();
        blocks.resize(blocks.len().next_multiple_of(64), 0);
        blocks
    }
}
