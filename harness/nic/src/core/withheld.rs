//! What reads have brought, on its way into a GPU that needs a flush.
//!
//! An adapter's writes into such a GPU may still be under way when their completion is seen. Only a
//! later read from the GPU by that adapter, which libraries call a consistency step, pushes them home.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::core::Location;
use crate::core::regions::Regions;
use crate::trace::UnderWay;

/// With no flush, bytes do land in the end. This is so late that a race with them is always lost.
const LATEST: Duration = Duration::from_millis(500);
/// Past this, a queue pair's oldest bytes land early.
const MOST_BYTES: usize = 64 << 20;

struct Piece {
    at: Location,
    bytes: Vec<u8>,
    due: Instant,
    _under_way: UnderWay,
}

/// One queue pair's, in the order in which they came.
#[derive(Default)]
pub(crate) struct Withheld {
    pieces: VecDeque<Piece>,
    bytes: usize,
}

impl Withheld {
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn push(&mut self, at: Location, bytes: &[u8]) {
        self.bytes += bytes.len();
        let (bytes, due) = (bytes.into(), Instant::now() + LATEST);
        self.pieces.push_back(Piece { at, bytes, due, _under_way: UnderWay::begin() });
    }

    /// When the oldest lands by itself.
    pub fn due(&self) -> Option<Instant> {
        self.pieces.front().map(|piece| piece.due)
    }

    pub fn land_all(&mut self, regions: &Regions) -> anyhow::Result<()> {
        self.land_due(regions, Instant::now() + LATEST)
    }

    pub fn land_due(&mut self, regions: &Regions, now: Instant) -> anyhow::Result<()> {
        let mut landed = Vec::new();
        while let Some(piece) =
            self.pieces.pop_front_if(|piece| piece.due <= now || self.bytes > MOST_BYTES)
        {
            self.bytes -= piece.bytes.len();
            // Its read is complete, so its region may be gone. Settling tells of any other failure.
            let _ = regions.write(piece.at, &piece.bytes);
            landed.push(piece);
        }
        if landed.is_empty() { Ok(()) } else { regions.end_writes() }
    }
}
