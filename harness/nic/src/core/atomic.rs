//! Read-modify-write operations on a peer's 32- or 64-bit cell.

use strum::FromRepr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum Change {
    Add,
    Set,
    SetIfEqual,
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Atomic {
    pub change: Change,
    /// Whether the cell has 64 bits, not 32.
    pub wide: bool,
    pub operand: u64,
    /// What [`Change::SetIfEqual`] compares with.
    pub expected: u64,
}

impl Atomic {
    pub fn bytes(self) -> usize {
        if self.wide { 8 } else { 4 }
    }

    /// What a cell that held `old` holds afterwards.
    pub fn applied_to(self, old: u64) -> u64 {
        let mask = u64::MAX >> (64 - 8 * self.bytes());
        mask & match self.change {
            Change::Add => old.wrapping_add(self.operand),
            Change::SetIfEqual if old != self.expected & mask => old,
            Change::Set | Change::SetIfEqual => self.operand,
            Change::And => old & self.operand,
            Change::Or => old | self.operand,
            Change::Xor => old ^ self.operand,
        }
    }
}
