//! Refusing whatever would make the kernel reach outside its memory. The kernel and the library
//! trust every index that they are given, so this is what makes launching a script safe.

use std::ops::Range;

use anyhow::{Result, anyhow, bail, ensure};
use gin_kernels::abi::{
    BarrierKind, Cell, CellKind, Code, Connection, Coop, HEAP_ALIGNMENT, HEAP_HEADER_BYTES,
    MAX_REQUESTS, Place, Query, Resources, Step, Strength, Team, TimedLoop, ValueType, WIDEST_WARP,
};

use crate::target::Program;
use crate::{DevComm, RECORD_BYTES, Test, Window};

const AT_FAULT: &str = "the case is at fault";

/// The counts become the bounds of every id and index, so they have to make sense themselves.
pub(crate) fn resources(wanted: &Resources) -> Result<()> {
    let counts = [
        ("signals", wanted.signals),
        ("counters", wanted.counters),
        ("hybridBarriers", wanted.hybridBarriers),
        ("lsaBarriers", wanted.lsaBarriers),
        ("railBarriers", wanted.railBarriers),
        ("worldBarriers", wanted.worldBarriers),
        ("ownBarriers", wanted.ownBarriers),
        ("ownSignals", wanted.ownSignals),
        ("ownCounters", wanted.ownCounters),
    ];
    match counts.into_iter().find(|(_, count)| *count < 0) {
        Some((field, count)) => bail!("{AT_FAULT}: `{field}` is {count}, which is no count"),
        None => Ok(()),
    }
}

impl Test<'_> {
    pub(crate) fn validate(&self, program: &Program, gin: DevComm) -> Result<()> {
        // A window of one API means nothing to the kernels of another.
        let windows = match &self.shmem {
            Some(open) if open.dev_comm == gin => &open.windows,
            _ if self.dev_comms.contains(&gin) => &self.windows,
            _ => bail!("{AT_FAULT}: the script's devComm does not exist"),
        };
        let mut start = 0;
        for &end in &program.block_ends {
            let steps = &program.steps[start..end as usize];
            for (index, step) in steps.iter().enumerate() {
                let check = Check {
                    step,
                    earlier: &steps[..index],
                    threads: program.threads,
                    gin,
                    windows,
                    rank: self.rank() as i32,
                    ranks: self.ranks() as i32,
                };
                check.all().map_err(|wrong| anyhow!("{AT_FAULT}: {wrong}, in {step:?}"))?;
            }
            start = end as usize;
        }
        Ok(())
    }
}

/// One step, and what it may name. Each error starts with the field that is wrong.
struct Check<'a> {
    step: &'a Step,
    /// The steps before it in its block.
    earlier: &'a [Step],
    threads: u32,
    gin: DevComm,
    windows: &'a [Window],
    rank: i32,
    ranks: i32,
}

impl Check<'_> {
    /// Follows `kernels/interpreter`. There is no catch-all arm, so that a new
    /// kind of step has to say what it reaches.
    fn all(&self) -> Result<()> {
        let Step { code, lanes, repeats, bits, bytes, .. } = *self.step;
        let threads = self.threads;
        ensure!((1..=threads).contains(&lanes), "`lanes` is {lanes} in a block of {threads}");
        ensure!(repeats > 0, "`repeats` is 0");
        ensure!(bits <= 64, "`bits` is {bits}, and a cell has 64");
        self.cell("cell", self.step.cell)?;
        self.cell("counter", self.step.counter)?;
        match code {
            Code::Put => self.put(bytes),
            Code::PutValue => self.put_value(),
            Code::Signal => self.sends().and(self.has_cell()),
            Code::Get => self.transfer(bytes),
            Code::FlushAsync => self.sends().and(self.request()),
            Code::WaitRequest => self.context().and(self.request()),
            Code::Wait | Code::Poll | Code::Read | Code::Reset => self.has_cell(),
            Code::Audit => self.audit(),
            Code::RaiseShadow | Code::WriteShadow | Code::ReadShadow => self.numbered_signal(),
            Code::MeetShadow | Code::FollowShadow => self.numbered_signal(),
            Code::Flush | Code::ResetAll => self.context(),
            Code::Barrier => self.barrier(),
            Code::Fill | Code::Verify => self.dst(bytes),
            Code::Store => self.peer_on_node().and(self.dst(bytes)).and(self.src(bytes)),
            Code::Delay => Ok(()),
            Code::Query => self.query(),
            Code::Allocate => self.heap().and(self.records(self.calls())).and(self.whole_warps()),
            Code::Free => self.heap().and(self.records(self.calls())),
            Code::CountSmall | Code::CountLarge | Code::Trim => self.heap(),
            Code::TimedLoop => self.timed_loop(),
            Code::Peer if self.step.dst.window == 0 => self.peer_in(Team::World).map(drop),
            Code::Peer => self.peer_in(Team::World).and(self.dst(bytes)),
            Code::Team => Ok(()),
            Code::Argument if self.step.dst.window == 0 => Ok(()),
            Code::Argument => self.dst(bytes),
        }
    }

    fn calls(&self) -> u64 {
        u64::from(self.step.lanes) * u64::from(self.step.repeats)
    }

    /// Sizes saturate on their way here, and no window is that large.
    fn within(&self, field: &str, Place { window, offset }: Place, bytes: u64) -> Result<()> {
        let Some(Window { name, bytes: size, .. }) =
            self.windows.iter().find(|it| it.handle == window)
        else {
            bail!("`{field}` is in no live window");
        };
        ensure!(
            offset.saturating_add(bytes) <= *size,
            "`{field}` reaches {bytes} bytes from offset {offset}, and {name} has {size}"
        );
        Ok(())
    }

    /// How far all the step's calls reach, if each takes `bytes`.
    fn reach(&self, bytes: u64) -> u64 {
        self.step.stride.saturating_mul(self.calls() - 1).saturating_add(bytes)
    }

    fn dst(&self, bytes: u64) -> Result<()> {
        self.within("dst", self.step.dst, self.reach(bytes))
    }

    fn src(&self, bytes: u64) -> Result<()> {
        self.within("src", self.step.src, self.reach(bytes))
    }

    fn records(&self, count: u64) -> Result<()> {
        let records = self.step.records;
        aligned("records", records.offset, 8)?;
        self.within("records", records, count.saturating_mul(RECORD_BYTES))
    }

    fn context(&self) -> Result<()> {
        let (context, contexts) = (self.step.context as usize, self.gin.contexts);
        ensure!(
            context < contexts,
            "`context` is {context}, and the devComm has {contexts} GIN contexts"
        );
        Ok(())
    }

    fn node_size(&self) -> i32 {
        self.gin.granted.lsaSize.max(1)
    }

    /// Gives the peer's world rank.
    fn peer_in(&self, team: Team) -> Result<i32> {
        let (peer, node) = (self.step.peer, self.node_size());
        let (size, first, stride) = match team {
            Team::World => (self.ranks, 0, 1),
            Team::Lsa => (node, self.rank - self.rank % node, 1),
            Team::Rail => (self.ranks / node, self.rank % node, node),
        };
        ensure!((0..size).contains(&peer), "`peer` is {peer} in the {team:?} team of {size}");
        Ok(first + peer * stride)
    }

    fn peer_on_node(&self) -> Result<()> {
        let (peer, node) = (self.peer_in(self.step.team)?, self.node_size());
        ensure!(peer / node == self.rank / node, "`peer` is rank {peer}, which is on another node");
        Ok(())
    }

    /// That `cell` exists, if it is one.
    fn cell(&self, field: &str, Cell { kind, window, index }: Cell) -> Result<()> {
        let among = |ids: [Range<u64>; 2]| {
            let exists = ids.iter().any(|ids| ids.contains(&index));
            ensure!(exists, "`{field}` is {kind:?} {index}, and the devComm has {ids:?}");
            Ok(())
        };
        match kind {
            CellKind::None => return Ok(()),
            CellKind::Signal => among(self.gin.signal_ids())?,
            CellKind::Counter => among(self.gin.counter_ids())?,
            CellKind::VaSignal | CellKind::Word => {
                aligned(field, index, 8)?;
                self.within(field, Place { window, offset: index }, 8)?;
            }
        }
        self.context()
    }

    fn has_cell(&self) -> Result<()> {
        ensure!(self.step.cell.kind != CellKind::None, "`cell` is missing");
        Ok(())
    }

    /// For steps that take the cell's index for a signal's id, whatever its kind.
    fn numbered_signal(&self) -> Result<()> {
        of_kind("cell", self.step.cell, CellKind::Signal)
    }

    fn audit(&self) -> Result<()> {
        let Step { cell, value: count, stride, .. } = *self.step;
        let index = cell.index.saturating_add(stride.saturating_mul(count.saturating_sub(1)));
        self.has_cell().and(self.cell("cell", Cell { index, ..cell }))
    }

    fn sends(&self) -> Result<()> {
        self.context()?;
        let (peer, asked) = (self.peer_in(self.step.team)?, &self.gin.resources);
        let distance = (peer - self.rank).abs();
        let is_connected = match asked.connection {
            Connection::Rail => distance % self.node_size() == 0,
            Connection::Stride => distance % asked.stride.max(1) == 0,
            Connection::Neighbours => distance <= 1 || distance == self.ranks - 1,
            _ => true,
        };
        ensure!(is_connected, "`peer` is rank {peer}, to which the devComm is not connected");
        ensure!(
            !(asked.weakOnly && self.step.strength == Strength::Strong),
            "`strength` is Strong, and the devComm has no strong signals"
        );
        ensure!(
            !(asked.noVaSignals && self.step.cell.kind == CellKind::VaSignal),
            "`cell` is a VA signal, and the devComm has none"
        );
        Ok(())
    }

    fn transfer(&self, bytes: u64) -> Result<()> {
        self.sends().and(self.dst(bytes)).and(self.src(bytes))
    }

    fn put(&self, bytes: u64) -> Result<()> {
        if self.step.weakCounter || self.step.counter.kind != CellKind::None {
            of_kind("counter", self.step.counter, CellKind::Counter)?;
        }
        self.transfer(bytes)
    }

    /// The type decides how much is written, not the span.
    fn put_value(&self) -> Result<()> {
        use ValueType::*;
        let width = match self.step.valueType {
            U8 | I8 => 1,
            U16 | I16 => 2,
            U32 | I32 | F32 => 4,
            U64 | I64 | F64 => 8,
        };
        self.sends().and(self.dst(self.step.bytes.max(width)))
    }

    /// A request lives in its block's shared memory, and holds a pointer once it has been made.
    fn request(&self) -> Result<()> {
        let Step { code, index, .. } = *self.step;
        ensure!(
            index < MAX_REQUESTS,
            "`index` is {index}, and a block has {MAX_REQUESTS} requests"
        );
        let makes_it = |step: &Step| step.code == Code::FlushAsync && step.index == index;
        ensure!(
            code == Code::FlushAsync || self.earlier.iter().any(makes_it),
            "`index` is {index}, and no earlier step of the block makes that request"
        );
        Ok(())
    }

    fn barrier(&self) -> Result<()> {
        use BarrierKind::*;
        let (Step { barrier, index, .. }, asked) = (*self.step, &self.gin.resources);
        let (pool, count) = match barrier {
            Lsa => ("lsaBarriers", asked.lsaBarriers),
            Rail => ("railBarriers", asked.railBarriers),
            World => ("worldBarriers", asked.worldBarriers),
            Hybrid | HybridLsa | HybridRail => ("hybridBarriers", asked.hybridBarriers),
            OwnLsa | OwnWorld | OwnHybrid => ("ownBarriers", asked.ownBarriers),
        };
        ensure!(i64::from(index) < count.into(), "`index` is {index}, and `{pool}` is {count}");
        if matches!(barrier, Lsa | OwnLsa | HybridLsa) { Ok(()) } else { self.context() }
    }

    fn query(&self) -> Result<()> {
        match self.step.query {
            Query::TeamSize | Query::TeamRank | Query::TeamStride => Ok(()),
            Query::RankToWorld => self.peer_in(self.step.team).map(drop),
            Query::Pointer => self.peer_on_node().and(self.dst(0)),
            Query::SymPtrForward | Query::SymPtrBackward => self.dst(0),
            Query::SymPtrDistance | Query::SymPtrEqual => self.dst(0).and(self.src(0)),
            Query::WriteBuffer => {
                self.buffer_word()?;
                ensure!(self.step.stride > 0, "`stride`, the alignment asked about, is 0");
                Ok(())
            }
            // Its peer is counted within the node, whatever the step's team.
            Query::ReadBuffer => self.buffer_word().and(self.peer_in(Team::Lsa).map(drop)),
        }
    }

    fn buffer_word(&self) -> Result<()> {
        let (index, words) = (u64::from(self.step.index), self.gin.resources.ownBufferBytes / 8);
        ensure!(index < words, "`index` is {index}, and the resource buffer has {words} words");
        Ok(())
    }

    /// The lanes of a warp take addresses from each other, so none may be missing.
    fn whole_warps(&self) -> Result<()> {
        let Step { coop, lanes, .. } = *self.step;
        ensure!(
            coop != Coop::Warp || lanes.is_multiple_of(WIDEST_WARP),
            "`lanes` is {lanes}, and whole warps need a multiple of {WIDEST_WARP}"
        );
        Ok(())
    }

    fn heap(&self) -> Result<()> {
        let Step { dst, bytes, .. } = *self.step;
        ensure!(
            bytes >= HEAP_HEADER_BYTES,
            "`bytes` is {bytes}, and a heap's header takes {HEAP_HEADER_BYTES}"
        );
        aligned("dst", dst.offset, HEAP_ALIGNMENT).and(self.dst(bytes))
    }

    /// The loop's kind decides what is called, whichever step it was made from.
    fn timed_loop(&self) -> Result<()> {
        let Step { loopKind: kind, value: rounds, bytes, cell, counter, .. } = *self.step;
        self.records(rounds)?;
        match kind {
            TimedLoop::Ping | TimedLoop::Pong if bytes == 0 => {
                self.numbered_signal().and(self.sends())
            }
            TimedLoop::Ping | TimedLoop::Pong => self.numbered_signal().and(self.transfer(bytes)),
            TimedLoop::Counter => {
                of_kind("counter", counter, CellKind::Counter).and(self.transfer(bytes))
            }
            TimedLoop::Stream if cell.kind == CellKind::None => self.transfer(bytes),
            TimedLoop::Stream => self.numbered_signal().and(self.transfer(bytes)),
            TimedLoop::Get => self.transfer(bytes),
            TimedLoop::Barrier => self.barrier(),
            TimedLoop::Alltoall => {
                self.numbered_signal().and(self.transfer(bytes.saturating_mul(self.ranks as u64)))
            }
        }
    }
}

fn aligned(field: &str, offset: u64, to: u64) -> Result<()> {
    ensure!(offset.is_multiple_of(to), "`{field}` is at offset {offset}, not a multiple of {to}");
    Ok(())
}

fn of_kind(field: &str, cell: Cell, kind: CellKind) -> Result<()> {
    ensure!(cell.kind == kind, "`{field}` is of kind {:?}, not {kind:?}", cell.kind);
    Ok(())
}
