//! The little that `check` reads of NVIDIA's machine code, from Volta on.

use std::ops::Range;

/// The low 9 bits of `LD` and `LDG`, and the low 12 of `BRA`.
const LOADS: [u128; 2] = [0x180, 0x181];
const BRANCH: u128 = 0x947;
/// Four bits from this one on say which threads a load is coherent with.
const ORDER_AT: u32 = 77;
/// Their values for a weak load and for one through the read-only cache, from Ampere on.
const PLAIN_ORDERS: [u128; 2] = [0, 4];
/// Before that, the upper two say which of those it is, and the lower two are a scope.
const EARLIER_PLAIN_ORDERS: Range<u128> = 0..8;
const AMPERE: u32 = 80;
const HOPPER: u32 = 90;

#[derive(Clone, Copy)]
pub struct Image<'a> {
    pub cubin: &'a [u8],
    /// Such as 90.
    pub architecture: u32,
}

impl Image<'_> {
    pub const INSTRUCTION_BYTES: usize = 16;

    fn instruction(&self, at: usize) -> Option<u128> {
        Some(u128::from_le_bytes(*self.cubin.get(at..)?.first_chunk()?))
    }

    /// Of the instruction at that offset. It leaves out the kinds of the operands.
    pub fn opcode(&self, at: usize) -> Option<u128> {
        Some(self.instruction(at)? & 0x1ff)
    }

    /// Whether it is a load that is neither volatile nor atomic.
    pub fn is_plain_load(&self, at: usize) -> bool {
        let Some(instruction) = self.instruction(at) else { return false };
        let order = instruction >> ORDER_AT & 0xf;
        self.opcode(at).is_some_and(|opcode| LOADS.contains(&opcode))
            && match self.architecture {
                AMPERE.. => PLAIN_ORDERS.contains(&order),
                _ => EARLIER_PLAIN_ORDERS.contains(&order),
            }
    }

    /// Where it leads, if it is a branch that leads forward.
    pub fn branch_target(&self, at: usize) -> Option<usize> {
        let instruction = self.instruction(at).filter(|it| it & 0xfff == BRANCH)?;
        // A signed count of 4 bytes, from the next instruction. Hopper has added eight low bits elsewhere.
        let high = (instruction >> 34) as u64 & ((1 << 48) - 1);
        let words = match self.architecture {
            HOPPER.. => high << 8 | (instruction >> 16) as u64 & 0xff,
            _ => high,
        };
        Some(at + Self::INSTRUCTION_BYTES + 4 * u32::try_from(words).ok()? as usize)
    }
}
