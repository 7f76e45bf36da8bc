//! A place in registered memory.

/// Ranks register in the same order, so a region has the same id on each.
pub type RegionId = u32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub region: RegionId,
    pub offset: u64,
}

impl Location {
    pub(crate) fn advanced(self, bytes: u64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }
}
