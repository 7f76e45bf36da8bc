//! Steps whose many calls each have their own arguments and results: the heap's and
//! the benchmarks'. These are kept as records in a window.

use anyhow::Result;
use gin_kernels::abi::{Code, Record, Step, TimedLoop};

use crate::{Data, Entry, Script, Span, Test, Window};

pub const RECORD_BYTES: u64 = size_of::<Record>() as u64;

fn parse(bytes: &[u8]) -> Vec<[u64; 2]> {
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
    words.as_chunks().0.to_vec()
}

impl Test<'_> {
    /// A window that starts as `bytes`, and that the case judges for itself afterwards.
    pub fn scratch(&mut self, name: &'static str, bytes: Vec<u8>) -> Result<Window> {
        let window = self.window(name, bytes.len() as u64)?;
        self.write(window, Data::Bytes(bytes))?;
        self.assume(window, Data::Anything).map(|()| window)
    }

    /// An empty device heap, its own bookkeeping included in `bytes`.
    pub fn heap(&mut self, bytes: u64) -> Result<Window> {
        self.scratch("heap", vec![0; bytes as usize])
    }

    pub fn records(&mut self, records: impl IntoIterator<Item = [u64; 2]>) -> Result<Window> {
        self.scratch("records", records.into_iter().flatten().flat_map(u64::to_le_bytes).collect())
    }

    pub fn read_records(&mut self, records: Span) -> Result<Vec<[u64; 2]>> {
        Ok(parse(&self.read(records)?))
    }
}

impl Script {
    /// One call for each record, shared among the block's threads.
    fn for_records(&mut self, code: Code, on: Span, records: Span) -> &mut Entry {
        let count = (records.bytes / RECORD_BYTES) as u32;
        let lanes = count.min(self.threads);
        assert!(count.is_multiple_of(lanes), "{count} records do not divide among {lanes} threads");
        let step =
            Step { dst: on.place(), bytes: on.bytes, records: records.place(), ..Step::default() };
        self.push(code, step).with(|step| (step.lanes, step.repeats) = (lanes, count / lanes))
    }

    /// Allocates and fills a block of each record's size, and writes its offset or `NO_BLOCK` after
    /// that. Gives how many got null.
    pub fn allocate(&mut self, heap: Span, records: Span) -> &mut Entry {
        self.for_records(Code::Allocate, heap, records)
    }

    /// Frees each record's block, from another thread. Gives how many had been overwritten.
    pub fn free(&mut self, heap: Span, records: Span) -> &mut Entry {
        self.for_records(Code::Free, heap, records)
    }

    /// Checks how many small and how many large blocks are live, while no other block uses `heap`.
    pub fn count_blocks(&mut self, heap: Span, small: u64, large: u64) {
        let step = Step { dst: heap.place(), bytes: heap.bytes, ..Step::default() };
        self.push(Code::CountSmall, step).gives(small);
        self.push(Code::CountLarge, step).gives(large);
    }

    /// Returns empty slabs, while no other block uses `heap`. Gives the bytes still held.
    pub fn trim(&mut self, heap: Span) -> &mut Entry {
        self.push(Code::Trim, Step { dst: heap.place(), bytes: heap.bytes, ..Step::default() })
    }
}

impl Entry {
    /// Makes this step the body of a timed loop, with a round for each record.
    pub fn timed_loop(&mut self, kind: TimedLoop, records: Span) -> &mut Self {
        self.with(|step| {
            (step.code, step.loopKind) = (Code::TimedLoop, kind);
            (step.records, step.value) = (records.place(), records.bytes / RECORD_BYTES);
        })
    }
}
