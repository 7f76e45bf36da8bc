//! Read-modify-write operations on a peer's 32- or 64-bit cell.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Add,
    Set,
    SetIfEqual,
    And,
    Or,
    Xor,
    /// Adds fields side by side: no carry leaves a bit that is set in `boundaries`.
    MaskedAdd {
        boundaries: u64,
    },
    /// Compares the bits of `compare_mask` alone, and sets those of `swap_mask` alone.
    MaskedSwap {
        swap_mask: u64,
        compare_mask: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Atomic {
    pub change: Change,
    /// Whether the cell has 64 bits, not 32.
    pub wide: bool,
    pub operand: u64,
    /// What [`Change::SetIfEqual`] and [`Change::MaskedSwap`] compare with.
    pub expected: u64,
}

impl Atomic {
    pub fn bytes(self) -> usize {
        if self.wide { 8 } else { 4 }
    }

    /// Whether it is one of the two that InfiniBand itself defines.
    pub(crate) fn is_standard(self) -> bool {
        self.wide && matches!(self.change, Change::Add | Change::SetIfEqual)
    }

    /// What a cell that held `old` holds afterwards.
    pub fn applied_to(self, old: u64) -> u64 {
        let Self { change, operand, expected, .. } = self;
        let mask = u64::MAX >> (64 - 8 * self.bytes());
        mask & match change {
            Change::Add => old.wrapping_add(operand),
            Change::SetIfEqual if old != expected & mask => old,
            Change::Set | Change::SetIfEqual => operand,
            Change::And => old & operand,
            Change::Or => old | operand,
            Change::Xor => old ^ operand,
            Change::MaskedAdd { boundaries } => {
                let below = (old & !boundaries).wrapping_add(operand & !boundaries);
                below ^ ((old ^ operand) & boundaries)
            }
            Change::MaskedSwap { compare_mask, .. } if (old ^ expected) & compare_mask != 0 => old,
            Change::MaskedSwap { swap_mask, .. } => old & !swap_mask | operand & swap_mask,
        }
    }
}
