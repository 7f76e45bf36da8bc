//! Handles to symmetric memory. Every rank makes them in the same order, so a handle names the
//! same place on each.

use gin_kernels::abi::{Cell, CellKind, Place};

use crate::Data;
use crate::target::{Address, WindowHandle};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub(crate) serial: u64,
    pub(crate) address: Address,
    pub(crate) bytes: u64,
}

/// A range of a window, or all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub(crate) name: &'static str,
    pub(crate) handle: WindowHandle,
    pub(crate) allocation: Allocation,
    /// Where the window starts in its allocation.
    pub(crate) window_start: u64,
    pub(crate) offset: u64,
    pub bytes: u64,
}

pub type Window = Span;

impl Span {
    /// # Panics
    /// If the range is not within this one.
    pub fn at(self, offset: u64, bytes: u64) -> Self {
        assert!(
            offset.checked_add(bytes).is_some_and(|end| end <= self.bytes),
            "{bytes} bytes at {offset} are outside {}",
            self.name
        );
        Self { offset: self.offset + offset, bytes, ..self }
    }

    /// Slot `index`, of slots of `bytes` bytes.
    pub fn slot(self, index: usize, bytes: u64) -> Self {
        self.at(bytes.saturating_mul(index as u64), bytes)
    }

    /// What `rank` holds here before anything is written.
    pub fn of(self, rank: usize) -> Data {
        Data::Pattern { rank, allocation: self.allocation.serial, round: 0, origin: self.start() }
    }

    /// VA signal `index` of a window from [`crate::Test::signal_window`].
    pub fn cell(self, index: u64) -> Cell {
        let word = self.at(index.saturating_mul(8), 8);
        Cell { kind: CellKind::VaSignal, window: self.handle, index: word.offset }
    }

    pub(crate) fn start(self) -> u64 {
        self.window_start + self.offset
    }

    pub(crate) fn address(self) -> Address {
        self.allocation.address + self.start()
    }

    pub(crate) fn covers(self, other: Self) -> bool {
        self.allocation == other.allocation
            && self.start() <= other.start()
            && other.start() + other.bytes <= self.start() + self.bytes
    }

    pub(crate) fn place(self) -> Place {
        Place { window: self.handle, offset: self.offset }
    }
}
