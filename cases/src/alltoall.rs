//! Every rank sends to every rank, itself included.

use gin_api::{
    BarrierKind, Case, DevComm, Fault, Feature, Form, Layout, NO_BLOCK, PointerKind, RECORD_BYTES,
    Resources, Result, Script, Span, Team, Test, signal,
};

use crate::scenario::{DONE, KI, MI, REPLY};

const FLOAT_COUNTS: [u64; 3] = [1, 1024, 65536];

pub fn cases() -> Vec<Case> {
    vec![gin(), cross_node(), blocks(), moe(), hybrid()]
}

/// The windows of an exchange of `bytes` bytes for each pair of ranks.
#[derive(Clone, Copy)]
struct Matrix {
    src: Span,
    dst: Span,
    bytes: u64,
}

impl Matrix {
    fn new(t: &mut Test, bytes: u64) -> Result<Self> {
        let (src, dst) = t.src_and_dst(bytes * t.ranks() as u64)?;
        Ok(Self { src, dst, bytes })
    }

    /// Where this rank's part goes at `peer`, and where it comes from.
    fn part(self, t: &Test, peer: usize) -> (Span, Span) {
        (self.dst.slot(t.rank(), self.bytes), self.src.slot(peer, self.bytes))
    }

    fn expect_all(self, t: &Test, k: &mut Script) {
        for peer in 0..t.ranks() {
            k.expect(self.dst.slot(peer, self.bytes), self.src.slot(t.rank(), self.bytes).of(peer));
        }
    }
}

/// One launch for each count of 4-byte elements, on one devComm whose signal accumulates.
fn all_through_gin(t: &mut Test, counts: [u64; 3]) -> Result<()> {
    let (resources, barrier) = t.with_barriers_of_all(1, Resources::gin());
    let gin = t.dev_comm(resources)?;
    let counts = counts.map(|count| t.bytes_per_rank(4 * count) / 4);
    let largest = Matrix::new(t, 4 * counts[2])?;
    for (launches, count) in (1..).zip(counts) {
        let matrix = Matrix { bytes: 4 * count, ..largest };
        let mut k = t.script(gin);
        k.threads(512).barrier(barrier);
        for peer in 0..t.ranks() {
            let (dst, src) = matrix.part(t, peer);
            k.put(peer, dst, src).signal(DONE).form(Form::Typed);
        }
        k.wait(DONE, launches * t.ranks() as u64).from_many();
        matrix.expect_all(t, &mut k);
        k.flush();
        t.run(k)?;
    }
    Ok(())
}

fn gin() -> Case {
    Case::new("alltoall::gin", "An alltoall of 1 to 65536 floats per peer, all through GIN.")
        .alias("Alltoall_PureReference")
        .rules([1, 2, 9])
        .catches([Fault::WrongPeer, Fault::DropTail, Fault::SignalBeforeData])
        .run(|t| all_through_gin(t, FLOAT_COUNTS))
}

fn cross_node() -> Case {
    Case::new(
        "alltoall::cross_node",
        "An alltoall of 1 to 1 Mi words per peer between physical hosts.",
    )
    .alias("Alltoall_CrossNode")
    .rules([1, 2, 9])
    .hosts(2)
    .catches([Fault::DropTail])
    .run(|t| all_through_gin(t, [1, KI, MI]))
}

fn hybrid() -> Case {
    Case::new("alltoall::hybrid", "An alltoall with stores within a node and puts between nodes.")
        .alias("AlltoallHybrid_Reference")
        .rules([1, 2, 9])
        .needs(Feature::HybridBarrier)
        .layout(Layout::Mixed)
        .catches([Fault::SkewPointer, Fault::DropTail])
        .run(|t| {
            let gin = t.dev_comm(Resources { hybridBarriers: 1, ..Resources::gin() })?;
            let node_size = t.gin_host()?.team(Team::Lsa).size as usize;
            let counts = FLOAT_COUNTS.map(|count| t.bytes_per_rank(4 * count) / 4);
            let largest = Matrix::new(t, 4 * counts[2])?;
            for (launches, count) in (1..).zip(counts) {
                let matrix = Matrix { bytes: 4 * count, ..largest };
                let mut k = t.script(gin);
                k.threads(512).barrier(BarrierKind::Hybrid);
                for peer in 0..t.ranks() {
                    let (dst, src) = matrix.part(t, peer);
                    let local = peer / node_size == t.rank() / node_size;
                    if local {
                        k.store(peer, dst, src)
                    } else {
                        k.put(peer, dst, src).signal(DONE)
                    };
                }
                k.wait(DONE, launches * (t.ranks() - node_size) as u64).from_many();
                k.flush();
                k.barrier(BarrierKind::Hybrid);
                matrix.expect_all(t, &mut k);
                t.run(k)?;
            }
            Ok(())
        })
}

fn blocks() -> Case {
    const BLOCKS: usize = 4;
    Case::new(
        "alltoall::blocks",
        "Four blocks each run a share of an alltoall, with their own barrier, signal and context.",
    )
    .rules([1, 2, 9])
    .contexts(BLOCKS)
    .catches([Fault::FlipBit, Fault::ContextAlias])
    .run(|t| {
        let (resources, barrier) =
            t.with_barriers_of_all(BLOCKS as i32, Resources::contexts(BLOCKS as i32));
        let gin = t.dev_comm(resources)?;
        let mut k = t.script(gin);
        for block in 0..BLOCKS {
            let (share, done) = (Matrix::new(t, 12 * KI)?, signal(block as u64));
            k.block(block).context(block).barrier(barrier).index(block);
            for peer in 0..t.ranks() {
                let (dst, src) = share.part(t, peer);
                k.put(peer, dst, src).signal(done);
            }
            k.wait(done, t.ranks() as u64).from_many();
            share.expect_all(t, &mut k);
        }
        t.run(k)
    })
}

/// The heap, its records, and each block by the index of its size. A size of 0 gets none.
type Messages = (Span, Span, Vec<(usize, Span)>);

/// Has a kernel allocate a block of each of `sizes`, of which none is above `most`.
fn take_messages(t: &mut Test, gin: DevComm, sizes: &[u64], most: u64) -> Result<Messages> {
    let heap = t.heap(64 * KI + 3 * most * sizes.len() as u64)?;
    let records = t.records(sizes.iter().map(|&size| [size, NO_BLOCK]))?;
    let mut k = t.script(gin);
    for (index, &size) in sizes.iter().enumerate() {
        k.allocate(heap, records.slot(index, RECORD_BYTES)).gives((size == 0).into());
    }
    t.run(k)?;
    let granted =
        t.read_records(records)?.into_iter().enumerate().filter(|(_, [_, at])| *at != NO_BLOCK);
    Ok((heap, records, granted.map(|(index, [size, at])| (index, heap.at(at, size))).collect()))
}

fn moe() -> Case {
    const TOKEN: u64 = 448;
    const MOST_TOKENS: u64 = 40;
    Case::new(
        "alltoall::moe",
        "A dispatch of uneven numbers of tokens, some none, in messages from the heap, and the combine that returns them.",
    )
    .rules([1, 2, 3, 16])
    .needs(Feature::StrongSignals)
    .catches([Fault::StrongAsWeak, Fault::DropTail])
    .run(|t| {
        let (rank, ranks, seed) = (t.rank(), t.ranks(), t.seed() % 1000);
        let tokens = |from: usize, to: usize| {
            if (from + 2 * to) % 5 == 2 {
                0
            } else {
                1 + (seed + 17 * from as u64 + 29 * to as u64) % MOST_TOKENS
            }
        };
        let room = TOKEN * MOST_TOKENS;
        let (src, inbox) = t.src_and_dst(room * ranks as u64)?;
        let returned = t.window("returned", src.bytes)?;
        let batch =
            |window: Span, slot, from, to| window.slot(slot, room).at(0, TOKEN * tokens(from, to));
        let gin = t.dev_comm(Resources::gin())?;
        let sizes: Vec<_> = (0..ranks).map(|expert| TOKEN * tokens(rank, expert)).collect();
        let (heap, records, messages) = take_messages(t, gin, &sizes, room)?;
        let mut k = t.script(gin);
        for (expert, message) in messages {
            let (count, dst) = (tokens(rank, expert), batch(inbox, rank, rank, expert));
            k.store(rank, message, batch(src, expert, rank, expert)).through(PointerKind::World);
            k.put(expert, dst, message).split(count as u32, 1);
            k.signal(expert, DONE).add(count);
        }
        k.wait(DONE, (0..ranks).map(|owner| tokens(owner, rank)).sum()).from_many();
        for owner in 0..ranks {
            let held = batch(inbox, owner, owner, rank);
            k.expect(held, src.slot(rank, room).of(owner));
            k.context(1).put(owner, batch(returned, rank, owner, rank), held).signal(REPLY);
        }
        k.wait(REPLY, ranks as u64).from_many();
        for expert in 0..ranks {
            k.expect(batch(returned, expert, rank, expert), src.slot(expert, room).of(rank));
        }
        k.context(0).flush();
        for expert in 0..ranks {
            k.free(heap, records.slot(expert, RECORD_BYTES));
        }
        k.count_blocks(heap, 0, 0);
        t.run(k)
    })
}
