//! A source, a destination, and the list of pieces that a kernel moves between them.

use gin_api::kernel::Holds;
use gin_api::shmem::{DEFAULT_QUEUE_PAIR, Piece, Pieces};
use gin_api::{Result, Script, Span, Test};

/// As many as a block has threads, so that every lane of its warps has one.
pub const LANES: u64 = 64;
/// What a GPU's cache fetches at a time.
pub const SECTOR_BYTES: u64 = 32;

/// A piece, as it is on every PE.
#[derive(Clone, Copy)]
pub struct Part {
    pub offset: u64,
    pub bytes: u64,
    /// How many PEs further its peer is.
    pub distance: usize,
    pub queue_pair: i32,
}

impl Part {
    /// One for the next PE.
    pub fn at(offset: u64, bytes: u64) -> Self {
        Self { offset, bytes, distance: 1, queue_pair: DEFAULT_QUEUE_PAIR }
    }
}

/// How far into the source and into the destination two parts of the heap meet.
#[derive(Clone, Copy)]
pub struct Edges {
    pub src: u64,
    pub dst: u64,
}

#[derive(Clone, Default)]
pub struct Shape {
    pub parts: Vec<Part>,
    /// How many bytes the source starts past an aligned address.
    pub skew: u64,
    pub edges: Option<Edges>,
}

impl Shape {
    pub fn of(parts: impl IntoIterator<Item = Part>) -> Self {
        Self { parts: parts.into_iter().collect(), ..Self::default() }
    }

    /// Pieces of these sizes, aligned to 16 bytes, with bytes between them that must stay as they are. No two
    /// share a sector of the cache, so that to check one does not fetch the next one's old bytes.
    pub fn apart(sizes: impl IntoIterator<Item = u64>) -> Self {
        Self::of(sizes.into_iter().scan(0, |next, bytes| {
            let offset =
                std::mem::replace(next, (*next + bytes + SECTOR_BYTES).next_multiple_of(16));
            Some(Part::at(offset, bytes))
        }))
    }

    /// `count` pieces of `bytes` bytes, each straight after the last.
    pub fn in_a_row(count: u64, bytes: u64) -> Self {
        Self::of((0..count).map(|index| Part::at(index * bytes, bytes)))
    }

    /// The same pieces, dealt out last first.
    pub fn reversed(mut self) -> Self {
        self.parts.reverse();
        self
    }

    /// Gives each piece the distance that follows from its index.
    pub fn distances(mut self, of: impl Fn(usize) -> usize) -> Self {
        self.parts.iter_mut().enumerate().for_each(|(index, part)| part.distance = of(index));
        self
    }

    /// Has the pieces take `handles` in turn.
    pub fn on_queue_pairs(mut self, handles: &[i32]) -> Self {
        let turns = self.parts.iter_mut().zip(handles.iter().cycle());
        turns.for_each(|(part, handle)| part.queue_pair = *handle);
        self
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Put,
    Get,
}

pub struct Scene {
    pub src: Span,
    pub dst: Span,
    pub pieces: Pieces,
    pub parts: Vec<Part>,
    direction: Direction,
    /// The round of the sources' pattern.
    round: u64,
    rank: usize,
    ranks: usize,
}

impl Scene {
    pub fn new(t: &mut Test, direction: Direction, shape: Shape) -> Result<Self> {
        let Shape { parts, skew, edges } = shape;
        let (rank, ranks) = (t.rank(), t.ranks());
        let bytes = parts.iter().map(|part| part.offset + part.bytes).max().unwrap_or(0);
        let mut window = |name, bytes, edge: Option<u64>| match edge {
            Some(before) => t.symmetric_at_edge(name, bytes, before),
            None => t.symmetric(name, bytes),
        };
        let src = window("src", skew + bytes, edges.map(|it| it.src))?.at(skew, bytes);
        let dst = window("dst", bytes, edges.map(|it| it.dst))?;
        let piece = |&Part { offset, bytes, distance, queue_pair }| Piece {
            offset,
            bytes,
            pe: ((rank + distance) % ranks) as i32,
            queuePair: queue_pair,
        };
        let pieces = t.pieces(&Vec::from_iter(parts.iter().map(piece)), bytes)?;
        Ok(Self { src, dst, pieces, parts, direction, round: 0, rank, ranks })
    }

    /// For a kernel that writes round 1 of its pattern to the source before it moves that.
    pub fn rewritten(self) -> Self {
        Self { round: 1, ..self }
    }

    /// The PE whose data comes here in a piece of `distance`.
    fn author(&self, distance: usize) -> usize {
        match self.direction {
            Direction::Put => (self.rank + self.ranks - distance % self.ranks) % self.ranks,
            Direction::Get => (self.rank + distance) % self.ranks,
        }
    }

    /// The destination, as the pieces of `distance` leave it.
    pub fn holds(&self, distance: usize) -> Holds {
        Holds(self.dst, self.src.of(self.author(distance)).round(self.round))
    }

    /// Has the host check every piece, and so that nothing between them has changed.
    pub fn expect(&self, k: &mut Script) {
        let mut parts = self.parts.clone();
        parts.retain(|part| part.bytes > 0);
        parts.sort_by_key(|part| part.offset);
        for run in parts.chunk_by(|a, b| a.offset + a.bytes == b.offset && a.distance == b.distance)
        {
            let (Part { offset, distance, .. }, bytes) =
                (run[0], run.iter().map(|it| it.bytes).sum());
            let data = self.src.at(offset, bytes).of(self.author(distance)).round(self.round);
            k.expect_afterwards(self.dst.at(offset, bytes), data);
        }
    }
}
